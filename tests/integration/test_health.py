"""The health gate, and the boot loader's counter. Units and the network are checked in the guest."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from beds.agent import Agent, environment, file, machine_config, write_files
from beds.images import push_tiny_stream
from beds.kube_host import DRAINING_FILE
from beds.plain import apply, source_of, visible
from beds.process import run, wait_for
from beds.relay import Relay

CHECK = "/etc/mcagent/health.d/10-check"
SECRET_FILE = "/var/lib/kubelet/config.json"
FAILS_ON_BAD = '! grep -qs bad "$MCAGENT_ROOT/etc/motd" "$MCAGENT_ROOT/var/lib/kubelet/config.json"'


def install_check(root, script, path=CHECK, mode=0o755):
    write_files(root, {path: f"#!/bin/sh\n{script}\n"})
    (root / path.lstrip("/")).chmod(mode)


def config(agent, text, path="/etc/motd", **spec):
    return source_of(agent, machine_config("50-test", files=[file(path, text)], **spec))


def set_deadline(root, seconds, more=""):
    write_files(root, {"etc/mcagent/mcagent.conf": f"quiet-period-ms=50\nhealth-timeout-s={seconds}\n{more}"})


@pytest.mark.parametrize("path", ["/etc/motd", SECRET_FILE], ids=["with a reboot", "without"])
@pytest.mark.parametrize("check", [CHECK, "/etc/greenboot/check/required.d/01.sh",
                                   "/usr/lib/greenboot/check/required.d/01.sh"])
def test_a_failing_check_takes_the_update_back_and_holds_it(agent, tree, check, path):
    install_check(tree, FAILS_ON_BAD, check)
    current = agent.apply(config(agent, "good", path)).json["current"]
    before = visible(tree)

    [problem] = agent.apply(config(agent, "bad", path), expect=1).json["problems"]
    assert problem["code"] == "HealthCheckFailed" and f"{check} exits with status 1" in problem["message"]
    assert visible(tree) == before
    assert (agent.status()["state"], agent.status()["current"]) == ("Degraded", current)

    [held] = agent.apply(config(agent, "bad", path), expect=1).json["problems"]
    assert held["code"] == "TargetHeld" and check in held["message"]
    assert agent.apply(config(agent, "better", path)).json["state"] == "Done"


def test_os_and_files_go_back_together(sysroot, registry):
    agent = Agent(sysroot.path)
    install_check(sysroot.default, FAILS_ON_BAD)
    old = sysroot.default, visible(sysroot.default)
    spec = push_tiny_stream(registry, "1").spec
    files = [file("/etc/motd", "bad"), file("/var/new", "")]
    source = source_of(agent, machine_config("50-test", files=files, **spec))

    assert agent.apply(source, expect=1).codes == ["HealthCheckFailed"]
    assert (sysroot.default, visible(sysroot.default)) == old and not (sysroot.var / "new").exists()


def test_a_check_that_failed_before_does_not_condemn_the_update_but_one_that_it_brings_does(agent, tree):
    install_check(tree, "exit 3")
    [warning] = agent.apply(config(agent, "any")).json["warnings"]
    assert f"{CHECK} exits with status 3" in warning and "before the update" in warning

    brought = file("/etc/mcagent/health.d/20-new", "#!/bin/sh\nkill -SEGV $$\n", mode=0o755)
    source = source_of(agent, machine_config("50-test", files=[brought]))
    [problem] = agent.apply(source, expect=1).json["problems"]
    assert "20-new is killed by signal 11" in problem["message"]


def test_only_executables_count_and_what_they_print_stays_out_of_the_report(agent, tree):
    for name, mode in ("README", 0o644), (".hidden", 0o755), ("edited~", 0o755):
        install_check(tree, FAILS_ON_BAD, f"/etc/mcagent/health.d/{name}", mode)
    install_check(tree, "echo private")
    result = agent.apply(config(agent, "bad"))
    assert result.json["warnings"] == [] and "private" in result.stderr


def test_a_dry_run_and_a_pass_with_nothing_to_do_run_no_check(agent, tree, tmp_path):
    apply(agent, files=[file("/etc/motd", "one")])
    install_check(tree, f"touch {tmp_path}/ran")
    agent.apply(config(agent, "one"))
    agent.plan(config(agent, "two"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_check_that_hangs_is_ended_with_all_that_it_started(agent, tree, tmp_path):
    set_deadline(tree, 1)
    install_check(tree, f"{FAILS_ON_BAD} || {{ sleep 1000 & echo $! >{tmp_path}/pid; wait; }}")
    assert "does not end within 1 s" in agent.apply(config(agent, "bad"), expect=1).stdout
    status = Path("/proc", (tmp_path / "pid").read_text().strip(), "cmdline")
    wait_for(lambda: not status.exists() or status.read_text() == "", "the end of the check's child")


@pytest.fixture
def slow_to_pass(agent, tree, tmp_path):
    """A tree on its first config, and the source of one whose check passes once the returned file exists."""
    set_deadline(tree, 1000)
    install_check(tree, f"{FAILS_ON_BAD} || test -e {tmp_path}/well")
    current = agent.apply(config(agent, "good")).json["current"]
    return config(agent, "bad"), tmp_path / "well", current


def wait_at_the_gate(agent, service):
    return service.wait_for(lambda: (report := agent.status())["waitingFor"] and report, "the gate")


def test_the_update_waits_for_a_check_even_across_a_stop(agent, tree, slow_to_pass):
    source, well, current = slow_to_pass
    with agent.service("--from", source) as service:
        report = wait_at_the_gate(agent, service)
        assert (report["state"], report["phase"], report["current"]) == ("Working", "verify", current)
        assert f"Waiting for check {CHECK}" in agent.run("status").stdout
    assert agent.status()["phase"] == "verify"

    well.touch()
    assert agent.apply(source).json["state"] == "Done"
    assert (tree / "etc/motd").read_text() == "bad" and agent.status()["waitingFor"] is None


def test_rollback_ends_the_wait(agent, tree, slow_to_pass):
    source, _, current = slow_to_pass
    with agent.service("--from", source) as service:
        wait_at_the_gate(agent, service)
        agent.run("rollback")
        service.wait_for(lambda: agent.status()["phase"] == "idle", "the way back")
    assert (tree / "etc/motd").read_text() == "good" and agent.status()["current"] == current
    assert agent.apply(source, expect=1).codes == ["TargetHeld"]


def test_a_host_that_keeps_going_down_before_it_is_verified_goes_back(agent, tree):
    agent.apply(config(agent, "good"))
    agent.apply(config(agent, "crashes"), "--no-reboot")
    for _ in range(3):
        agent.run("--step=boot")
        assert (tree / "etc/motd").read_text() == "crashes"
    agent.run("--step=boot")
    assert (tree / "etc/motd").read_text() == "good"
    assert "went down 3 times" in agent.status()["problems"][0]["message"]


def test_an_update_that_a_release_without_the_gate_began_is_not_condemned_for_an_old_fault(agent, tree):
    install_check(tree, "false")
    agent.apply(config(agent, "any"), "--no-reboot")
    path = tree / "var/lib/mcagent/state.json"
    state = json.loads(path.read_text())
    del state["excused"]
    path.write_text(json.dumps(state))
    assert agent.apply(config(agent, "any")).json["state"] == "Done"


def set_ready(host, ready):
    condition = {"type": "Ready", "status": "True" if ready else "False"}
    host.cluster.request("PATCH", f"/api/v1/nodes/{host.name}/status",
                         {"status": {"conditions": [condition]}})


def begin_update(host):
    """Returns once the new config is written, and waits at the gate."""
    new = host.create_config("new")
    host.controller.set_desired(new)
    wait_for(lambda: host.agent.status()["waitingFor"], "the gate")
    return new


@pytest.fixture
def gated(host, tree, tmp_path):
    """A Ready Node, whose update to "new" waits until the returned file exists."""
    install_check(tree, f'! grep -qs new "$MCAGENT_ROOT{DRAINING_FILE}" || test -e {tmp_path}/go-on')
    set_ready(host, True)
    return tmp_path / "go-on"


def test_a_node_that_is_no_longer_ready_is_rolled_back_and_given_back(host, tree, gated):
    set_deadline(tree, 1000)
    with host.settled_service() as service:
        begin_update(host)
        set_ready(host, False)
        wait_for(lambda: "the Node" in host.agent.status()["waitingFor"], "the wait for the Node")
        gated.touch()
        service.process.send_signal(signal.SIGTERM)
        service.process.wait()

    set_deadline(tree, 1)
    with host.service():
        node = host.controller.wait_for(lambda node: "not Ready" in str(node["reason"]) and not node.cordoned)
    assert (node["state"], node["currentConfig"], host.read()) == ("Degraded", host.config_name("old"), "old")


def test_one_pass_outlives_the_terminal_that_its_update_cuts_off(host, tree, gated):
    set_deadline(tree, 1000)
    host.controller.set_desired(host.create_config("new"))
    with subprocess.Popen(host.agent.command("--once", "--apply", *host.options()), env=environment(),
                          stdin=subprocess.DEVNULL, start_new_session=True) as process:
        wait_for(lambda: host.agent.status()["waitingFor"], "the gate")
        os.killpg(process.pid, signal.SIGHUP)
        gated.touch()
    assert process.returncode == 0 and host.controller.wait_until_settled()


@pytest.mark.parametrize("label, setting, outcome", [
    ("worker", "auto", "old"), ("control-plane", "auto", "new"), ("master", "yes", "old"),
    ("worker", "no", "new")])
def test_a_lost_api_condemns_except_on_the_control_plane(host, tree, gated, label, setting, outcome):
    host.cluster.request("PATCH", f"/api/v1/nodes/{host.name}",
                         {"metadata": {"labels": {f"node-role.kubernetes.io/{label}": ""}}})
    set_deadline(tree, 1000)
    with host.settled_service():
        begin_update(host)

    with Relay(host.cluster.port) as relay:
        host.write_kubeconfig(host.cluster.kubeconfig(cluster={"server": f"https://{relay.host}"}))
    gated.touch()
    set_deadline(tree, 1, f"rollback-on-lost-api={setting}\n")
    with host.service() as service:
        service.wait_for(lambda: host.agent.status()["phase"] == "idle", "the verdict")
    report = host.agent.status()
    said = [problem["message"] for problem in report["problems"]] if outcome == "old" else report["warnings"]
    assert host.read() == outcome and "the API server does not answer" in said[0]


@pytest.fixture
def grubenv(sysroot):
    block = "# GRUB Environment Block\nsaved_entry=kept\n"
    write_files(sysroot.path, {"boot/grub2/grubenv": block.ljust(1024, "#")})
    return sysroot.path / "boot/grub2/grubenv"


@pytest.mark.parametrize("text, code", [("good", 0), ("bad", 1)])
def test_the_boot_loader_counts_only_while_a_deployment_is_on_trial(sysroot, grubenv, text, code):
    agent = Agent(sysroot.path)
    install_check(sysroot.default, FAILS_ON_BAD)
    agent.apply(config(agent, text), "--no-reboot")
    assert run("grub-editenv", grubenv, "list") == "saved_entry=kept\nboot_success=0\nboot_counter=2\n"

    agent.apply(config(agent, text), expect=code)
    assert run("grub-editenv", grubenv, "list").split() == ["saved_entry=kept", "boot_success=1"]
    assert grubenv.stat().st_size == 1024


def test_status_warns_of_what_would_keep_the_host_from_falling_back(sysroot, grubenv):
    agent = Agent(sysroot.path)
    write_files(sysroot.path, {"boot/grub2/user.cfg": "# no boot_counter here\n"})
    counter, panic = agent.status()["warnings"]
    assert "grub-fallback.cfg" in counter and "panic=10" in panic

    write_files(sysroot.path, {"boot/grub2/custom.cfg": "load_env boot_counter\n"})
    agent.apply(config(agent, "any", kernelArguments=["panic=10"]))
    assert agent.status()["warnings"] == []
