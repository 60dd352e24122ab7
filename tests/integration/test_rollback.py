"""mcagent rollback."""

import json

import pytest

from beds.agent import file, machine_config, snapshot, write_files
from beds.images import layer, os_tree, push_image, push_tiny_stream
from beds.os_host import OsHost, version_of
from beds.plain import apply, changes, source_of, visible
from beds.relay import Relay


def motd(text):
    return {"files": [file("/etc/motd", text), file(f"/etc/only-{text}", "")]}


def source(agent, text):
    return source_of(agent, machine_config("50-test", **motd(text)))


def roll_back(agent, *args, expect=0):
    return agent.run("rollback", "--json", *args, expect=expect)


def test_goes_back_to_the_previous_config_and_holds_the_one_that_it_leaves(agent, tree):
    first = apply(agent, **motd("one")).json["current"]
    on_first = visible(tree)
    apply(agent, **motd("two"))
    assert agent.status()["previous"]["config"] == first["config"]

    before = snapshot(tree)
    plan = roll_back(agent, "--dry-run")
    assert plan.json["state"] == "Pending" and snapshot(tree) == before
    result = roll_back(agent)
    assert (result.json["state"], result.json["current"], changes(result)) == ("Done", first, changes(plan))
    assert visible(tree) == on_first

    assert "mcagent rollback" in agent.apply(source(agent, "two"), expect=1).json["problems"][0]["message"]
    agent.run("retry")
    apply(agent, **motd("two"))


def test_the_first_config_goes_back_to_none_and_a_host_with_none_has_nothing_to_go_back_to(agent, tree):
    before = snapshot(tree), visible(tree)
    assert roll_back(agent, expect=1).codes == ["RollbackUnavailable"] and snapshot(tree) == before[0]
    apply(agent, **motd("one"))
    roll_back(agent)
    assert visible(tree) == before[1]


def test_a_repair_is_no_update_to_go_back_from(agent, tree):
    apply(agent, **motd("one"))
    apply(agent, **motd("two"))
    (tree / "etc/motd").write_text("edited")
    apply(agent, **motd("two"))
    roll_back(agent)
    assert (tree / "etc/motd").read_text() == "one"


def test_neither_is_the_repair_of_a_damaged_record(agent, tree):
    apply(agent, **motd("one"))
    apply(agent, **motd("two"))
    (tree / "etc/machine-config-daemon/currentconfig").write_text("{")
    agent.apply(source(agent, "two"))
    roll_back(agent)
    assert (tree / "etc/motd").read_text() == "one"


def install_check(tree, script):
    write_files(tree, {"etc/mcagent/health.d/check": f'#!/bin/sh\ncd "$MCAGENT_ROOT"\n{script}\n'})
    (tree / "etc/mcagent/health.d/check").chmod(0o755)


def test_a_target_that_was_condemned_stays_held_beside_the_one_that_is_left(agent, tree):
    install_check(tree, "test ! -e etc/only-three")
    apply(agent, **motd("one"))
    apply(agent, **motd("two"))
    agent.apply(source(agent, "three"), expect=1)
    roll_back(agent)
    for text in "two", "three":
        assert agent.apply(source(agent, text), expect=1).codes == ["TargetHeld"]


def test_one_that_is_asked_for_as_an_update_fails_goes_back_one_step_only(agent, tree):
    install_check(tree, "test ! -e etc/only-three || { touch var/lib/mcagent/rollback; false; }")
    apply(agent, **motd("one"))
    apply(agent, **motd("two"))
    assert agent.apply(source(agent, "three"), expect=1).codes == ["HealthCheckFailed"]
    assert agent.apply(source(agent, "three"), expect=1).codes == ["TargetHeld"]
    assert (tree / "etc/motd").read_text() == "two"


def test_says_so_when_the_service_cannot_undo_the_update(agent, tree):
    with agent.service("--from", source(agent, "one"), "--no-reboot") as service:
        service.wait_for(lambda: agent.status()["phase"] == "activate", "the commit")
        (tree / "var/lib/mcagent/journal").write_text("damaged")
        assert "StateUnreadable" in roll_back(agent, expect=1).codes
        assert roll_back(agent, expect=1).codes == ["RollbackUnavailable"]


@pytest.mark.slow
def test_a_tag_that_was_left_stays_held_while_its_registry_is_down(sysroot, registry, manifests):
    host, name = OsHost(sysroot, manifests), f"{registry.host}/os:latest"
    for version in "1", "2":
        push_image(registry, "os", [layer(os_tree(version))])
        host.apply(osImageURL=name)
    roll_back(host.agent)
    for change in registry.stop, registry.start:
        change()
        host.refuse("TargetHeld", osImageURL=name)
    assert version_of(sysroot.default) == "1"


def test_goes_back_to_a_config_that_another_daemon_applied(agent, tree):
    theirs = machine_config("rendered-theirs", files=[file("/etc/motd", "theirs")])
    write_files(tree, {"etc/machine-config-daemon/currentconfig": json.dumps(theirs), "etc/motd": "theirs"})
    apply(agent, **motd("two"))
    assert roll_back(agent).json["current"]["config"] == "rendered-theirs"
    assert (tree / "etc/motd").read_text() == "theirs"


def test_takes_back_an_update_that_awaits_its_reboot_and_ignores_a_pause(agent, tree):
    apply(agent, **motd("one"))
    apply(agent, **motd("two"))
    agent.apply(source(agent, "three"), "--no-reboot")
    agent.run("pause")
    for text in "two", "one":
        assert roll_back(agent).json["state"] == "Done"
        assert (tree / "etc/motd").read_text() == text


def test_the_service_makes_the_rollback_and_stays_there_until_the_source_changes(agent, tree):
    write_files(tree, {"etc/mcagent/mcagent.conf": "quiet-period-ms=50\n"})
    apply(agent, **motd("one"))
    with agent.service("--from", source(agent, "two")) as service:
        service.wait_for(lambda: "Working" in service.log() and agent.status()["state"] == "Done", "Done")
        roll_back(agent)
        service.wait_for(lambda: "TargetHeld" in service.log(), "the hold")
        assert (tree / "etc/motd").read_text() == "one"

        source(agent, "three")
        service.wait_for(lambda: (tree / "etc/only-three").exists(), "the next config")


@pytest.mark.slow
@pytest.mark.parametrize("previous", ["by digest", "by tag", "no image"])
def test_the_os_goes_back_with_no_registry_and_later_edits_stay(sysroot, registry, manifests, previous):
    host = OsHost(sysroot, manifests)
    first = {"extensions": ["usbguard"], **push_tiny_stream(registry, "1", ["usbguard"]).spec}
    second = push_tiny_stream(registry, "2").spec
    if previous == "by tag":
        first["osImageURL"] = second["osImageURL"] = f"{registry.host}/tiny-1/os:latest"
    old = host.apply(**({} if previous == "no image" else first), **motd("one"), kernelArguments=["one"])
    expected = version_of(old), (old / "usr/bin/usbguard").exists(), sysroot.kernel_arguments

    push_image(registry, "tiny-1/os", [layer(os_tree("2"))])
    assert version_of(host.apply(**second, **motd("two"))) == "2"
    write_files(sysroot.etc, {"later": "the admin's"})
    registry.stop()

    roll_back(host.agent)
    now = sysroot.default
    assert (version_of(now), (now / "usr/bin/usbguard").exists(), sysroot.kernel_arguments) == expected
    assert (now / "etc/motd").read_text() == "one" and (now / "etc/later").exists()
    registry.start()
    host.refuse("TargetHeld", **second, **motd("two"))


def test_on_a_cluster_it_asks_for_a_drain_and_the_node_then_names_the_old_config(host):
    old, new = host.config_name("old"), host.create_config("new")
    with host.settled_service():
        host.settle_on(new)
        start = len(host.controller.changes())
        roll_back(host.agent, *host.options())
        node = host.controller.wait_for(lambda node: "is held" in str(node["reason"]) and not node.cordoned)
    assert (node["state"], node["currentConfig"], node["desiredConfig"]) == ("Degraded", old, new)
    assert host.read() == "old"
    assert f"drain-{old}" in [change.get("desiredDrain") for change in host.controller.changes()[start:]]


def test_with_the_api_down_it_needs_to_be_told_not_to_drain(host):
    with host.settled_service():
        host.settle_on(host.create_config("new"))
    with Relay(host.cluster.port) as relay:
        host.write_kubeconfig(host.cluster.kubeconfig(cluster={"server": f"https://{relay.host}"}))

    with host.service() as service:
        service.wait_for(lambda: "Done" in service.log(), "its first pass")
        assert "--no-drain" in roll_back(host.agent, *host.options(), expect=1).stdout
        assert host.read() == "new"
        roll_back(host.agent, *host.options(), "--no-drain")
        assert host.read() == "old"
