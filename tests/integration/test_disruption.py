"""The node disruption policy of a directory and of a cluster, and what only the install can set."""

import json

import pytest

from beds.agent import API_VERSION, Agent, file, machine_config, snapshot, write_files, write_manifests
from beds.images import layer, os_tree, push_image
from beds.kube_host import DRAINING_FILE
from beds.node_policy import Operator, definition, machine_configuration
from beds.plain import STATE, service, settle, source_of
from beds.process import wait_for
from beds.reports import ConfigNode
from beds.soak import SOAK

APP = {"/etc/app": ["Reload app.service"]}
REGISTRIES = "/etc/containers/registries.conf"
INSTALL_COPY = "etc/mcs-machine-config-content.json"
DISK = {"device": "/dev/vdb"}


def actions(report):
    return [(action["type"], action["service"], action["rule"], action["default"])
            for action in report["actions"]]


def app(text):
    return machine_config("50-app", files=[file("/etc/app/app.conf", text)])


def ignition(name="50-a", **sections):
    return machine_config(name, config={"ignition": {"version": "3.4.0"}, **sections})


def overriding(*parts):
    return machine_configuration({}, irreconcilableValidationOverrides={"storage": list(parts)})


def test_the_dry_run_names_the_rule_behind_each_action(agent):
    config = machine_config(
        "50-a", files=[file("/etc/app/a", ""), file("/etc/app/b", ""), file("/etc/crio/policies/a", "")],
        units=[{"name": "a.service", "dropins": [{"name": "a.conf", "contents": "[Unit]\n"}]},
               {"name": "b.service", "enabled": True}],
        users=[{"name": "core", "passwordHash": "$6$a"}])
    write_files(agent.root, {"usr/lib/systemd/system/b.service": service()})
    source = source_of(agent, config, machine_configuration({
        **APP, "a.service": ["Restart a.service", "DaemonReload"], "b.service": ["Restart b.service"],
        "sshkey": ["Drain"]}))

    assert actions(agent.plan(source).json) == [
        ("Drain", None, "sshkey", False), ("DaemonReload", None, "units a.service", False),
        ("Restart", "a.service", "units a.service", False),
        ("Restart", "b.service", "units b.service", False),
        ("Reload", "crio.service", "files /etc/crio/policies", True),
        ("Reload", "app.service", "files /etc/app", False)]
    text = agent.run("--once", "--from", source).stdout
    assert "Reload app.service, because of file /etc/app/a (rule: files /etc/app)\n" in text
    assert "(default rule: files /etc/crio/policies)\n" in text
    assert actions(agent.plan(source_of(agent, config)).json) == [
        ("Drain", None, None, True), ("Reboot", None, None, True)]


@pytest.mark.parametrize("dropin, warned", [
    ("", True), ("ExecReload=true", False), ("ExecReload=true\nExecReload=", True),
    ("Type=notify-reload", False),
])
def test_a_reload_that_the_unit_does_not_have_is_warned_of(agent, dropin, warned):
    write_files(agent.root, {"usr/lib/systemd/system/app.service": service(),
                             "etc/systemd/system/app.service.d/a.conf": f"[Service]\n{dropin}\n"})
    warnings = agent.plan(source_of(agent, app("1"), machine_configuration(APP))).json["warnings"]
    assert ["write Restart in the rule for files /etc/app" in each for each in warnings] == [True] * warned


def test_a_faulty_policy_is_refused_by_file_line_and_field(agent, manifests):
    write_manifests(manifests / "app.yaml", app("1"))
    policy = write_manifests(manifests / "policy.yaml", machine_configuration({"/etc/app": ["Reload app"]}))
    line = policy.read_text().splitlines().index("          serviceName: app") + 1
    before = snapshot(agent.root)

    [problem] = agent.apply(manifests, expect=1).json["problems"]
    assert (f"policy.yaml:{line}: MachineConfiguration cluster: "
            "spec.nodeDisruptionPolicy.files[0].actions[0].reload.serviceName") in problem["message"]
    assert snapshot(agent.root) == before


def test_a_rollback_follows_the_policy_which_is_no_part_of_the_name_or_the_hold(agent):
    first = settle(agent, source_of(agent, app("1"))).json["current"]
    second = settle(agent, source_of(agent, app("2"))).json["current"]
    result = agent.apply(source_of(agent, app("2"), machine_configuration(APP)))
    assert (result.json["current"], result.json["changes"]) == (second, [])

    for options in ["--dry-run"], []:
        report = agent.run("rollback", "--json", *options).json
        assert actions(report) == [("Reload", "app.service", "files /etc/app", False)]
    assert report["current"] == first
    assert agent.apply(source_of(agent, app("2")), expect=1).codes == ["TargetHeld"]

    agent.apply(source_of(agent, app("1")))
    assert not (agent.root / STATE / "policy.json").exists()


def test_the_agent_is_not_restarted_on_a_unit_that_it_has_not_booted_with(agent):
    restart = ["Restart mcagent.service"]
    policy = machine_configuration({"/etc/app": restart, "mcagent.service": restart})
    unit = {"name": "mcagent.service", "dropins": [{"name": "a.conf", "contents": "[Unit]\n"}]}
    assert agent.plan(source_of(agent, app("1"), policy)).json["disruption"] == ["Restart"]
    result = agent.plan(source_of(agent, machine_config("50-a", units=[unit]), policy))
    assert result.json["disruption"] == ["Drain", "Reboot"]


@pytest.mark.slow
def test_an_image_is_live_and_storage_is_ignored_as_the_policy_says(sysroot, manifests, registry):
    agent, base = Agent(sysroot.path), layer(os_tree("1"))

    def apply(image, *others):
        config = machine_config("50-os", osImageURL=push_image(registry, "os", [base, *image]))
        return agent.apply(write_manifests(manifests / "all.yaml", config, *others)).json

    apply([])
    report = apply([layer({"etc/app/app.conf": "1"})], machine_configuration(APP))
    assert (report["state"], report["disruption"]) == ("Done", ["Reload"])

    # The commit at shutdown has no source to tell it of the override.
    config = machine_config("50-os", osImageURL=push_image(registry, "os", [base]))
    write_manifests(manifests / "all.yaml", config, ignition(storage={"disks": [DISK]}), overriding("Disks"))
    assert agent.apply(manifests, "--no-reboot").json["state"] == "Working"
    manifests.joinpath("all.yaml").write_text("{")
    agent.apply(manifests, expect=1)
    assert "/dev/vdb" in (sysroot.etc / "machine-config-daemon/currentconfig").read_text()


@pytest.mark.parametrize("part, sections", [
    ("storage.raid", {"storage": {"raid": [{"name": "a", "level": "raid1", "devices": ["/dev/a"]}]}}),
    ("storage.filesystems", {"storage": {"filesystems": [DISK]}}),
    ("storage.luks", {"storage": {"luks": [{"name": "a", **DISK}]}}),
    ("passwd.groups", {"passwd": {"groups": [{"name": "a"}]}}),
    ("kernelArguments", {"kernelArguments": {"shouldExist": ["a"]}}),
    ("user core", {"passwd": {"users": [{"name": "core", "shell": "/bin/zsh"}]}}),
])
def test_an_override_lets_no_other_part_change(agent, part, sections):
    agent.apply(source_of(agent, ignition()))
    result = agent.apply(source_of(agent, ignition(**sections), overriding("Disks")), expect=1)
    assert (result.json["state"], result.codes) == ("Unreconcilable", ["IrreconcilableChange"])
    assert part in result.json["problems"][0]["message"]


def test_overridden_storage_is_ignored_and_its_differences_are_told_without_secrets(agent):
    luks = {"name": "data", **DISK, "keyFile": {"source": "data:,hunter2"}}
    installed = ignition("rendered-0", storage={"disks": [DISK], "filesystems": [DISK], "luks": [luks]})
    write_files(agent.root, {INSTALL_COPY: json.dumps(installed)})
    assert agent.apply(source_of(agent, installed)).json["irreconcilableChanges"] == []

    changed = ignition(storage={"disks": [{**DISK, "wipeTable": True}, {"device": "/dev/vdc"}]})
    assert agent.apply(source_of(agent, changed), expect=1).codes == ["IrreconcilableChange"] * 2
    result = agent.apply(source_of(agent, changed, overriding("Disks", "FileSystems")))
    assert ["is ignored" in warning for warning in result.json["warnings"]] == [True] * 3
    assert {each["fieldPath"]: each["diff"] for each in agent.status()["irreconcilableChanges"]} == {
        "spec.config.storage.disks": "/dev/vdb differs in wipeTable; /dev/vdc is added",
        "spec.config.storage.filesystems": "/dev/vdb is removed",
        "spec.config.storage.luks": "data is removed"}
    assert "hunter2" not in result.output + (agent.root / STATE / "state.json").read_text()

    # What the host was installed with needs no override.
    assert agent.apply(source_of(agent, installed)).json["irreconcilableChanges"] == []


@pytest.fixture
def operator(cluster):
    with Operator(cluster) as made:
        yield made


def wait_for_policy(host):
    wait_for(lambda: host.agent.status()["waitReason"] == "policy", "the wait for the policy")


def test_a_node_goes_by_the_policy_that_the_operator_has_accepted(host, operator):
    controller = host.controller
    host.cluster.define(definition(API_VERSION.partition("/")[0], "MachineConfigNode"))
    operator.accept({REGISTRIES: ["Special"]})
    with host.settled_service():
        controller.automatic = ("uncordon",)
        start = len(controller.values("desiredDrain"))

        # An edit that the operator has yet to see is waited for.
        operator.edit({DRAINING_FILE: ["Reload app.service"]})
        controller.set_desired(host.create_config("1"))
        wait_for_policy(host)
        assert (host.read(), controller.wait_for_state("Working")["reason"]) == ("old", "")
        assert "observedGeneration" in host.once().json["warnings"][0]
        operator.accept({REGISTRIES: ["Special"]})
        controller.wait_until_settled()
        assert host.read() == "1"
        assert not any(each.startswith("drain-") for each in controller.values("desiredDrain")[start:])

        # A drain that does not end is given up once a new policy has no need of it.
        unsafe = host.create_config("2", file(DRAINING_FILE, "1"), file(REGISTRIES, "[aliases]\na = 'b/a'\n"))
        controller.set_desired(unsafe)
        controller.wait_for_request(f"drain-{unsafe}")
        assert actions(host.agent.status())[0] == ("Drain", None, f"files {REGISTRIES}", True)
        operator.edit({"/etc": ["None"]})
        wait_for_policy(host)
        assert controller.node().request == f"drain-{unsafe}"
        operator.accept()
        assert controller.wait_until_settled()["currentConfig"] == unsafe

        write_files(host.agent.root, {INSTALL_COPY: json.dumps(ignition("rendered-0"))})
        disks = ignition(storage={"disks": [DISK]})["spec"]
        host.cluster.create_machine_config(host.config_name("3"), disks)
        controller.set_desired(host.config_name("3"))
        assert controller.wait_for_state("Unreconcilable")["reason"].startswith(
            f"can't reconcile config {unsafe} with {host.config_name('3')}: IrreconcilableChange: ")
        operator.edit({"/etc": ["None"]}, irreconcilableValidationOverrides={"storage": ["Disks"]})
        operator.accept()
        assert controller.wait_until_settled()["currentConfig"] == host.config_name("3")
        config_node = ConfigNode(host.cluster, host.name)
        told = wait_for(lambda: config_node.status().get("irreconcilableChanges"), "the differences")
        assert told == [{"fieldPath": "spec.config.storage.disks", "diff": "/dev/vdb is added"}]


@pytest.mark.skipif(not SOAK, reason="part of ./run soak")
def test_an_operator_that_never_catches_up_degrades_the_node_until_it_does(host, operator):
    with host.service():
        host.controller.set_desired(host.create_config("1"))
        assert "observedGeneration" in host.controller.wait_for_state("Degraded", 300)["reason"]
        assert host.read() is None
        operator.accept()
        host.controller.wait_until_settled()
