"""A new machine: its first boot, its Node's first annotations, and a config that the cluster never had."""

import json
import secrets
from contextlib import suppress

import pytest

from beds.agent import Agent, file, machine_config, snapshot, write_files
from beds.images import layer, os_tree, push_image
from beds.intercept import KILLED, Interceptor
from beds.kube_host import DRAINING_FILE
from beds.openshift import (CURRENT_CONFIG, FIRST_BOOT_FILE, INSTALL_COPY, SEED, USED_SEED, install,
                            show_process)
from beds.os_host import version_of
from beds.plain import RECORDS, UNITS, inodes, settle, source_of
from beds.process import wait_for
from beds.sweep import FAULTS, Bench, NotReached, spread

FIRST_BOOT = ("firstboot-complete-machineconfig", "--json")
REPORT = f"{RECORDS}/bootstrapconfigdiff"
KUBELET_UNIT = {f"{UNITS}/kubelet.service": "[Service]\nExecStart=/usr/local/bin/wrapper /usr/bin/kubelet\n"}


def rendered(**spec):
    return machine_config("rendered-worker-1", files=[file("/etc/motd", "hello\n")], **spec)


def is_over(root):
    return not (root / FIRST_BOOT_FILE).exists() and (root / f"{FIRST_BOOT_FILE}.bak").exists()


def test_a_host_that_has_its_os_records_the_whole_config_and_does_not_reboot(agent, tree):
    install(tree, rendered())
    before = inodes(tree)["etc/motd"]

    result = agent.run(*FIRST_BOOT).json

    assert (result["state"], result["changes"], result["disruption"]) == ("Done", [], [])
    assert json.loads((tree / CURRENT_CONFIG).read_text()) == rendered()
    assert is_over(tree) and inodes(tree)["etc/motd"] == before
    after = snapshot(tree)
    assert agent.run(*FIRST_BOOT).json["state"] == "Done"
    assert snapshot(tree) == after


def test_a_new_host_gets_its_os_whenever_it_is_killed(sysroot, registry, tmp_path):
    image = push_image(registry, "os", [layer(os_tree("1"))])
    install(sysroot.default, rendered(osImageURL=image, kernelArguments=["nosmt"]))
    write_files(sysroot.etc, {"mcagent/mcagent.conf": "kubeconfig=/var/lib/not-yet\nnode-name=new\n"})
    bench = Bench(Interceptor(tmp_path), sysroot.path, sysroot)
    bench.save("installed")

    def check():
        assert version_of(sysroot.default) == "1" and sysroot.kernel_arguments.split().count("nosmt") == 1
        assert is_over(sysroot.default) and (sysroot.etc / "motd").read_text() == "hello\n"
        assert bench.agent.status()["state"] == "Done"

    calls = bench.trace(*FIRST_BOOT)
    check()
    ours = [index for index, call in enumerate(calls) if "/repo/" not in call]
    for point in [*spread(ours, 5), *ours[-2:]]:
        bench.restore("installed")
        # A slow pull stores its progress more often, so a late call of the trace may never come.
        with suppress(NotReached):
            assert bench.interrupt(calls, point, FAULTS["kill"], *FIRST_BOOT).returncode == KILLED
        bench.agent.run(*FIRST_BOOT)
        check()


def test_a_layered_host_takes_its_extensions_from_its_image(sysroot, registry):
    image = push_image(registry, "layered", [layer(os_tree("2"))])
    install(sysroot.default, rendered(osImageURL="example.invalid/base:1", extensions=["usbguard"]), image)

    assert Agent(sysroot.path).run(*FIRST_BOOT).json["current"]["layeredImage"] == image
    assert version_of(sysroot.default) == "2"
    assert (sysroot.default / RECORDS / "currentimage").read_text() == image


def test_a_first_boot_that_is_taken_back_ends_on_the_old_os(sysroot, registry, tmp_path):
    install(sysroot.default, rendered(osImageURL=push_image(registry, "os", [layer(os_tree("1"))])))
    write_files(sysroot.etc, {"mcagent/health.d/only-once": f"#!/bin/sh\nmkdir {tmp_path}/asked\n"})
    (sysroot.etc / "mcagent/health.d/only-once").chmod(0o755)

    assert Agent(sysroot.path).run(*FIRST_BOOT, expect=1).codes == ["HealthCheckFailed"]
    assert version_of(sysroot.default) == "0" and is_over(sysroot.default)


def test_a_failing_pull_is_tried_again_aloud_and_then_given_up(sysroot, registry):
    install(sysroot.default, rendered(osImageURL=f"{registry.host}/absent:1"))
    write_files(sysroot.etc, {"mcagent/mcagent.conf": "boot-timeout-s=2\n"})

    result = Agent(sysroot.path).run(*FIRST_BOOT, expect=1)

    assert set(result.codes) == {"ImagePullFailed"} and is_over(sysroot.default)
    assert "first boot is tried for another" in result.stderr


def test_a_host_that_has_no_kubelet_yet_outwaits_its_registry(sysroot, registry):
    name = f"late-{secrets.token_hex(4)}"
    install(sysroot.default, rendered(osImageURL=f"{registry.host}/{name}:latest"))
    write_files(sysroot.default, {**KUBELET_UNIT, "etc/mcagent/mcagent.conf": "boot-timeout-s=1\n"})

    with Agent(sysroot.path).service(*FIRST_BOOT) as step:
        step.wait_for(lambda: "the host has no kubelet without it" in step.log(), "a try past the time")
        push_image(registry, name, [layer(os_tree("1"))])
        assert step.process.wait(120) == 0
    assert version_of(sysroot.default) == "1" and is_over(sysroot.default)


def test_a_refusal_does_not_end_the_first_boot_of_a_host_that_cannot_join(agent, tree):
    install(tree, rendered(kernelArguments=["nosmt"]))
    write_files(tree, KUBELET_UNIT)
    assert "cannot join without /usr/bin/kubelet" in agent.run(*FIRST_BOOT, expect=1).json["warnings"][-1]
    assert (tree / FIRST_BOOT_FILE).exists()

    write_files(tree, {"usr/bin/kubelet": ""})
    agent.run(*FIRST_BOOT, expect=1)
    assert is_over(tree)


@pytest.mark.parametrize("files, code", [
    ({FIRST_BOOT_FILE: "{"}, "InvalidManifest"),
    ({INSTALL_COPY: ""}, "InvalidManifest"),
    ({INSTALL_COPY: json.dumps(machine_config("rendered-other"))}, "SourceConflict"),
], ids=["damaged", "empty-copy", "two-names"])
def test_a_refusal_ends_the_first_boot_and_is_stored(agent, tree, files, code):
    install(tree, rendered())
    write_files(tree, files)
    assert agent.run(*FIRST_BOOT, expect=1).codes == [code]
    assert agent.status()["state"] != "Done"
    assert is_over(tree) and (tree / "etc/motd").exists() and not (tree / CURRENT_CONFIG).exists()


def test_a_leftover_file_does_not_bring_the_installed_config_back(agent, tree):
    install(tree, rendered())
    settle(agent, source_of(agent, machine_config("rendered-2", files=[file("/etc/motd", "newer")])))
    agent.run(*FIRST_BOOT)
    assert is_over(tree) and (tree / "etc/motd").read_text() == "newer"


def test_a_leftover_file_takes_nothing_from_a_host_with_no_install_copy(agent, tree):
    install(tree, rendered())
    for name in INSTALL_COPY, "etc/motd":
        (tree / name).unlink()
    settle(agent, source_of(agent, rendered()))
    assert agent.run(*FIRST_BOOT).json["changes"] == []
    assert is_over(tree) and (tree / "etc/motd").exists()


def test_a_first_boot_that_upstream_has_begun_is_left_to_it(agent, tree):
    install(tree, rendered())
    show_process(tree, 7, "machine-config-daemon", "firstboot-complete-machineconfig")
    before = snapshot(tree)
    assert agent.run(*FIRST_BOOT, expect=1).codes == ["OtherDaemon"]
    assert snapshot(tree) == before


def test_another_file_may_hold_the_whole_config(agent, tree):
    write_files(tree, {"etc/revert.json": json.dumps(rendered())})
    agent.run(*FIRST_BOOT, "--machineconfig-file=/etc/revert.json")
    assert (tree / "etc/motd").exists() and (tree / "etc/revert.json.bak").exists()


@pytest.mark.parametrize("path, code", [
    ("/etc/absent", "SourceUnavailable"), ("/etc/kubernetes", "SourceUnavailable"),
    ("/etc/motd", "InvalidManifest"), ("/etc/other.json", "SourceConflict"),
])
def test_the_wrong_file_changes_nothing(agent, tree, path, code):
    install(tree, rendered())
    agent.run(*FIRST_BOOT)
    write_files(tree, {"etc/other.json": json.dumps(machine_config("other", files=[file("/etc/a", "")]))})
    before = snapshot(tree)
    assert agent.run(*FIRST_BOOT, "--machineconfig-file", path, expect=1).codes == [code]
    assert snapshot(tree) == before


def test_the_install_copy_can_be_forced_on_a_host_and_stays(agent, tree):
    install(tree, rendered())
    settle(agent, source_of(agent, machine_config("rendered-2")))
    agent.run(*FIRST_BOOT, f"--machineconfig-file=/{INSTALL_COPY}", "--force")
    assert (tree / "etc/motd").exists() and (tree / INSTALL_COPY).exists()


def test_the_cluster_hears_of_a_refused_first_boot_and_the_node_recovers(host, tree):
    name = host.create_config("first", kernelArguments=["nosmt"])
    install(tree, machine_config(name, files=[file(DRAINING_FILE, "first")], kernelArguments=["nosmt"]))
    assert host.agent.run(*FIRST_BOOT, expect=1).codes == ["OsBackendUnavailable"]

    host.backend = "auto"
    with host.service():
        node = host.controller.wait_for(lambda node: node["state"] == "Degraded" and node["desiredConfig"])
        assert "kernelArguments" in node["reason"] and node["firstPivotConfig"] == name
        assert "Done" not in host.controller.values("state")
        host.settle_on(host.create_config("mended", file("/etc/other", "")))
        wait_for((tree / USED_SEED).exists, "the seed's renaming")
    assert host.read() is None and not (tree / SEED).exists()


def test_a_node_that_registers_again_is_seeded_from_the_disk(host, tree):
    name = host.create_config("old")
    settle(host.agent, source_of(host.agent, machine_config(name, files=[file(DRAINING_FILE, "old")])))
    write_files(tree, {SEED: "[]"})

    with host.service() as daemon:
        node = host.controller.wait_until_settled()
    assert node["currentConfig"] == name and node["currentImage"] is None
    assert "node-annotations.json is no JSON object" in daemon.log()


@pytest.mark.parametrize("differs", [False, True], ids=["equal", "different"])
def test_a_current_config_that_the_cluster_never_had_is_taken_from_the_disk(host, tree, differs):
    kept = file("/etc/kept", "same")
    first = host.config_name("bootstrap")
    install(tree, machine_config(first, files=[kept, file("/etc/a", "secret"), file("/etc/b", "")]))
    theirs = [file("/etc/a", "hush"), file("/etc/c", "")] if differs else [
        {**file("/etc/a", ""), "contents": {"source": "data:,secret"}}, file("/etc/b", "")]
    pools = host.create_config("pool", kept, *theirs)
    host.agent.run(*FIRST_BOOT)
    before = inodes(tree)

    with host.service() as daemon:
        assert host.controller.wait_until_settled()["currentConfig"] == first
        host.settle_on(pools)

    assert "Degraded" not in host.controller.values("state")
    assert (f"drain-{pools}" in host.controller.values("desiredDrain")) == differs
    assert inodes(tree)["etc/kept"] == before["etc/kept"]
    head, *places = (tree / REPORT).read_text().splitlines()
    assert first in head and pools in head and head in daemon.log()
    if differs:
        assert places == ["/etc/a (changed)", "/etc/b (removed)", "/etc/c (added)"]
        assert (host.read("/etc/a"), host.read("/etc/b")) == ("hush", None)
    else:
        assert places == [] and inodes(tree)["etc/a"] == before["etc/a"]


def test_a_dry_run_names_what_differs_and_writes_no_report(host, tree):
    install(tree, machine_config("rendered-bootstrap", files=[file(DRAINING_FILE, "pool")],
                                 users=[{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA"]}]))
    host.controller.set_desired(host.create_config("pool", kernelArguments=["nosmt"]))
    before = snapshot(tree)
    assert "in: spec.kernelArguments (changed), user core (removed)" in " ".join(host.once().json["warnings"])
    assert snapshot(tree) == before
