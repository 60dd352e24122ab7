"""Updates that are interrupted, that fail, or that wait: the host ends wholly old or wholly new."""

import fcntl
import re
import subprocess

import pytest

from beds.agent import (Agent, check_sanitizers, environment, file, machine_config, snapshot, write_files,
                        write_manifests)
from beds.images import push_tiny_stream
from beds.parts import need
from beds.process import run

STATE, SPARE_STATE = "var/lib/mcagent/state.json", "var/lib/mcagent/state.spare.json"
LEDGER = "etc/machine-config-daemon/mcagent-ledger.json"
NEWER = '{"format": 2, "phase": "idle"}'
UNIT = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"

OLD = machine_config(
    "50-host",
    files=[file("/etc/kept", "old\n"), file("/etc/dropped", "old\n"), file("/var/srv/t/x", "below\n")],
    users=[{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 OLD"]}])


def new_config(**spec):
    return machine_config(
        "50-host",
        files=[file("/etc/kept", "new\n"), file("/etc/own", "new\n"), file("/var/srv/t", "in its place\n")],
        units=[{"name": "job.service", "contents": UNIT, "enabled": True}],
        users=[{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 NEW"], "passwordHash": "$6$new"}], **spec)


def visible(root):
    """All but the state directory, and the lock that guards /etc/shadow."""
    return {path: value for path, value in snapshot(root).items()
            if "lib/mcagent" not in path and not path.endswith(".pwd.lock")}


def apply_with_fault(agent, source, call, fault, nth):
    """Returns None if the pass makes no nth such call."""
    need("strace")
    env = environment()
    env["ASAN_OPTIONS"] += ":detect_leaks=0"  # LeakSanitizer cannot run under a tracer.
    done = subprocess.run(
        ["strace", "-e", f"trace={call}", "-e", f"inject={call}:{fault}:when={nth}",
         *agent.command("--once", "--apply", "--from", source)], env=env, capture_output=True, text=True)
    check_sanitizers(done.stderr)
    return done if "(INJECTED)" in done.stderr or "killed by SIGKILL" in done.stderr else None


@pytest.fixture
def old_and_new(agent, tree, tmp_path):
    """A tree on the old config, the manifest of the new one, and what each should leave."""
    write_files(tree, {"etc/own": "the admin's\n"})
    agent.apply(write_manifests(tmp_path / "old.yaml", OLD))
    new = write_manifests(tmp_path / "new.yaml", new_config())
    run("cp", "-a", tree, tmp_path / "finished")
    Agent(tmp_path / "finished").apply(new)
    return new, visible(tree), visible(tmp_path / "finished")


def sysroot_view(sysroot):
    return visible(sysroot.etc), visible(sysroot.var), sysroot.kernel_arguments


def test_without_a_reboot_the_update_stays_working_until_there_is_one(agent, tree, old_and_new):
    new, _, new_files = old_and_new
    assert agent.apply(new, "--no-reboot").json["state"] == "Working"
    assert (agent.status()["state"], agent.status()["phase"]) == ("Working", "activate")
    assert agent.apply(new, "--no-reboot").json["state"] == "Working"

    assert agent.apply(new).json["state"] == "Done"
    assert visible(tree) == new_files


def test_an_update_that_awaits_its_reboot_gives_way_to_the_old_config(agent, tree, old_and_new, tmp_path):
    new, old_files, _ = old_and_new
    agent.apply(new, "--no-reboot")
    assert agent.apply(tmp_path / "old.yaml", "--no-reboot").json["state"] == "Done"
    assert visible(tree) == old_files


def test_a_failed_verification_goes_back_and_holds_the_target_until_a_retry(agent, tree, old_and_new):
    new, old_files, new_files = old_and_new
    before = agent.status()["current"]
    agent.apply(new, "--no-reboot")
    (tree / "etc/kept").write_text("rewritten at boot\n")

    result = agent.apply(new, expect=1)
    assert result.codes == ["VerificationFailed"]
    assert "/etc/kept" in result.json["problems"][0]["message"]
    assert visible(tree) == old_files
    assert (agent.status()["state"], agent.status()["current"]) == ("Degraded", before)

    assert agent.plan(new, expect=1).codes == agent.apply(new, expect=1).codes == ["TargetHeld"]
    agent.run("retry")
    assert agent.apply(new).json["state"] == "Done"
    assert visible(tree) == new_files


@pytest.mark.parametrize("lost", ["etc/kept", "usr/lib/extension-release.d/extension-release.usbguard"])
def test_a_failed_verification_takes_os_and_files_back_together(sysroot, registry, tmp_path, lost):
    agent = Agent(sysroot.path)
    old = write_manifests(tmp_path / "old.yaml", OLD)
    agent.apply(old)
    old_view, old_deployment = sysroot_view(sysroot), sysroot.default
    stream = push_tiny_stream(registry, "1", ["usbguard"])
    new = write_manifests(tmp_path / "new.yaml",
                          new_config(kernelArguments=["psi=1"], extensions=["usbguard"], **stream.spec))

    agent.apply(new, "--no-reboot")
    assert (sysroot.default, sysroot_view(sysroot)) == (old_deployment, old_view)
    agent.run("--step=boot")
    assert sysroot.default != old_deployment and agent.status()["phase"] == "verify"
    (sysroot.default / lost).unlink()

    assert agent.apply(new, expect=1).codes == ["VerificationFailed"]
    assert (sysroot.default, sysroot_view(sysroot)) == (old_deployment, old_view)
    assert agent.apply(new, expect=1).codes == ["TargetHeld"]
    assert agent.apply(old).json["state"] == "Done"


def fall_back(sysroot):
    """Boots the other deployment, as a boot loader does when the first one fails."""
    for entry in sysroot.path.glob("boot/loader/entries/*.conf"):
        entry.write_text(re.sub(r"(?m)^version (\d)$", lambda match: f"version {3 - int(match[1])}",
                                entry.read_text()))


def test_a_fallback_undoes_var_before_workloads_start_and_holds_the_os(sysroot, registry, tmp_path):
    agent = Agent(sysroot.path)
    old_view = sysroot_view(sysroot)
    spec = push_tiny_stream(registry, "1").spec
    agent.apply(write_manifests(tmp_path / "new.yaml", new_config(**spec)), "--no-reboot")
    agent.run("--step=boot")
    assert (sysroot.var / "srv/t").exists()

    fall_back(sysroot)
    agent.run("--step=boot")
    assert not (sysroot.var / "srv").exists() and visible(sysroot.etc) == old_view[0]
    assert [problem["code"] for problem in agent.status()["problems"]] == ["VerificationFailed"]

    edited = machine_config("50-host", files=[file("/etc/other", "")], **spec)
    assert agent.apply(write_manifests(tmp_path / "new.yaml", edited), expect=1).codes == ["TargetHeld"]
    edited["spec"]["kernelArguments"] = ["nomodeset"]
    assert agent.apply(write_manifests(tmp_path / "new.yaml", edited)).json["state"] == "Done"


def test_an_update_is_finished_by_the_back_end_that_began_it(sysroot, tmp_path):
    agent = Agent(sysroot.path)
    write_files(sysroot.etc, {"mcagent/mcagent.conf": "os-backend=none\n"})
    new = write_manifests(tmp_path / "new.yaml", new_config(kernelArguments=["psi=1"]))
    agent.apply(new, "--os-backend", "ostree", "--no-reboot")
    agent.run("--step=boot")
    assert (sysroot.etc / "kept").read_text() == "new\n" and sysroot.kernel_arguments.endswith("psi=1")
    assert agent.apply(new).json["state"] == "Done"


def test_a_boot_that_cannot_undo_half_a_transaction_holds_the_workloads(agent, tree, old_and_new):
    new, _, _ = old_and_new
    assert apply_with_fault(agent, new, "symlinkat", "signal=KILL", 1)
    (tree / "var/lib/mcagent/journal").write_text("damaged")
    assert "/var/lib/mcagent/journal" in agent.run("--step=boot", expect=1).stderr


@pytest.mark.parametrize("line", ["drift=never", "os-backend=rpm-ostree"])
def test_a_config_that_would_break_the_settings_is_refused(agent, tree, manifests, line):
    before = snapshot(tree)
    bad = machine_config("50-agent", files=[file("/etc/mcagent/mcagent.conf", line)])
    assert agent.apply(write_manifests(manifests / "a.yaml", bad), expect=1).codes == ["InvalidSettings"]
    assert snapshot(tree) == before


def test_a_pause_holds_a_prepared_update_until_it_is_lifted(agent, tree, old_and_new):
    new, old_files, new_files = old_and_new
    agent.run("pause")
    report = agent.apply(new).json
    assert (report["state"], report["phase"]) == ("Working", "wait")
    assert visible(tree) == old_files

    agent.run("resume")
    assert agent.apply(new).json["state"] == "Done"
    assert visible(tree) == new_files


def test_a_second_writer_is_kept_out(agent, tree, old_and_new):
    new, _, _ = old_and_new
    before = snapshot(tree)
    with open(tree / "var/lib/mcagent/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert agent.apply(new, expect=1).codes == ["Busy"]
        assert agent.plan(new).json["state"] == "Pending"
    assert snapshot(tree) == before


@pytest.mark.parametrize("text", ["", "{", "\0" * 100, "[]"])
def test_a_damaged_state_is_recovered_from_its_spare_even_in_mid_update(agent, tree, old_and_new, text):
    new, _, new_files = old_and_new
    agent.apply(new, "--no-reboot")
    (tree / STATE).write_text(text)
    assert agent.status()["phase"] == "activate"

    result = agent.apply(new)
    assert result.json["state"] == "Done" and "is damaged" in result.stderr
    assert visible(tree) == new_files and agent.run("status").stderr == ""


@pytest.mark.parametrize("paths, text", [([STATE], NEWER), ([STATE, SPARE_STATE], "{"), ([LEDGER], NEWER),
                                         ([LEDGER], "{")])
def test_state_that_cannot_be_read_stops_the_update_and_names_the_file(agent, tree, old_and_new, paths, text):
    new, _, _ = old_and_new
    write_files(tree, dict.fromkeys(paths, text))
    before = snapshot(tree)
    result = agent.apply(new, expect=1)
    assert result.codes == ["StateUnreadable"]
    assert f"/{paths[0]}" in result.json["problems"][0]["message"]
    assert snapshot(tree) == before


def test_what_holds_a_config_is_for_root_alone(agent, tree, old_and_new):
    new, _, _ = old_and_new
    agent.apply(new, "--no-reboot")
    holders = {path: mode for path, (mode, _, _, data) in snapshot(tree).items()
               if b"$6$new" in data or b"ssh-ed25519 OLD" in data}
    assert {"var/lib/mcagent/journal", "var/lib/mcagent/target.json", "etc/shadow"} < set(holders)
    assert set(holders.values()) == {"-rw-------"}


def test_many_files_go_through_the_same_transaction(agent, tree, manifests):
    before = visible(tree)
    files = [file(f"/etc/many/{number % 7}/{number}", str(number)) for number in range(400)]
    agent.apply(write_manifests(manifests / "many.yaml", machine_config("many", files=files)))
    assert all((tree / f"etc/many/{number % 7}/{number}").read_text() == str(number) for number in range(400))

    agent.apply(write_manifests(manifests / "many.yaml", machine_config("many")))
    assert {path for path in visible(tree) if "machine-config-daemon" not in path} == set(before)
