"""Where the render and the OS meet: the container runtime, layered pools, and streams."""

import re
import tomllib

import pytest

from beds.agent import Agent, file, machine_config, snapshot, write_manifests
from beds.cluster_configs import (feature_gate, files_of, gates_for, os_build, os_config, render,
                                  runtime_config)
from beds.images import STREAM_LABEL, layer, os_image_stream, os_tree, push_image
from beds.plain import source_of, visible
from beds.release import default_stream, image_stream, pool_on, push_named_stream
from beds.release_fixtures import nine_fixture, reach_registry, shared_registry, ten_fixture  # noqa: F401

pytestmark = pytest.mark.slow

MOTD = machine_config("50-motd", files=[file("/etc/motd", "hello\n")])
DROPINS = "/etc/crio/crio.conf.d/"
RUNC = runtime_config(defaultRuntime="runc")
OLD, NEW = (f"registry.invalid/built@sha256:{digit * 64}" for digit in "ab")


def dropin(name, text):
    return machine_config(name, files=[file(DROPINS + name, text)])


def name_of(agent, *manifests):
    return render(agent, *manifests).json["metadata"]["name"]


def test_each_runtime_setting_gives_a_drop_in(agent):
    result = render(agent, runtime_config(logLevel="debug", pidsLimit=0, logSizeMax="1.5Mi",
                                          defaultRuntime="crun", overlaySize="8G"))
    assert {path: tomllib.loads(text)["crio"]["runtime"] for path, text in files_of(result).items()} == {
        DROPINS + "01-ctrcfg-logLevel": {"log_level": "debug"},
        DROPINS + "01-ctrcfg-pidsLimit": {"pids_limit": 0},
        DROPINS + "01-ctrcfg-logSizeMax": {"log_size_max": 1572864},
        DROPINS + "01-ctrcfg-defaultRuntime": {"default_runtime": "crun"}}
    assert "overlaySize is ignored" in result.stderr


def test_every_faulty_runtime_setting_is_refused_at_its_line(agent):
    faults = {"logLevel": "loud", "pidsLimit": 5, "logSizeMax": "8k", "defaultRuntime": "a",
              "overlaySize": []}
    result = render(agent, runtime_config(**faults), expect=1)
    assert set(re.findall(r"yaml:\d+: .* spec\.containerRuntimeConfig\.(\w+)", result.stderr)) == set(faults)


def test_runc_is_refused_on_a_stream_that_lacks_it_if_it_has_the_last_word(agent, nine, ten):
    on_nine, on_ten = os_image_stream(nine, ten), os_image_stream(ten, nine)
    crun = '[crio.runtime]\ndefault_runtime = "crun"\n'

    render(agent, RUNC, on_nine, dropin("50-broken", "["))
    render(agent, RUNC, on_ten, dropin("50-later", crun))
    assert re.search(r"ContainerRuntimeConfig own: .*rhel-10 lacks",
                     render(agent, RUNC, on_ten, dropin("00-earlier", crun), expect=1).stderr)
    assert re.search(r"MachineConfig 50-own: .*rhel-10 lacks",
                     render(agent, on_ten, dropin("50-own", crun.replace("crun", "runc")), expect=1).stderr)
    assert "not TOML" in render(agent, on_ten, dropin("50-broken", "["), expect=1).stderr


def test_under_a_pin_the_image_says_whether_there_is_runc(agent, registry, nine, ten):
    on_nine, on_ten = os_image_stream(nine, ten), os_image_stream(ten, nine)
    like_ten, unlabelled = (push_image(registry, "own", [layer({"a": "a"})], labels=labels)
                            for labels in ({STREAM_LABEL: "centos-10"}, {}))
    absent = f"{registry.host}/absent@sha256:" + "0" * 64

    def pinned(image, *streams, expect):
        return render(agent, RUNC, machine_config("50-pin", osImageURL=image), *streams, expect=expect).stderr

    pinned(nine.image, on_ten, expect=0)
    pinned(unlabelled, on_ten, expect=0)
    assert "rhel-10 lacks" in pinned(ten.image, on_nine, expect=1)
    assert "centos-10 lacks" in pinned(like_ten, expect=1)
    assert "not known whether" in pinned(absent, on_nine, expect=1)
    assert "not known whether" in pinned(absent, expect=0)


def test_first_boot_and_the_running_system_agree_on_a_stream_that_is_not_the_default(sysroot, nine, ten):
    agent = Agent(sysroot.path)
    chosen = MOTD, pool_on("rhel-10"), feature_gate(gates_for("4.22.0", OSStreams=True))
    installed = agent.apply(source_of(agent, *chosen, default_stream("rhel-9"),
                                      image_stream(nine, ten, version="4.22.0"))).json
    assert (installed["state"], installed["current"]["image"]) == ("Done", ten.image)

    later = agent.plan(source_of(agent, *chosen, os_image_stream(nine, ten))).json
    assert (later["state"], later["changes"], later["desired"]) == ("Done", [], installed["current"])


def test_a_new_release_gives_each_pool_its_own_streams_images(sysroot, registry, nine, ten):
    agent = Agent(sysroot.path)
    newer = {"worker": push_named_stream(registry, "rhel-9", "9.1"),
             "edge": push_named_stream(registry, "rhel-10", "10.1")}
    pools = MOTD, pool_on("rhel-9"), pool_on("rhel-10", "edge")
    agent.apply(source_of(agent, *pools, image_stream(nine, ten)), "--pool", "edge")

    upgraded = *pools, image_stream(*newer.values(), version="1.1.0")
    for pool, stream in newer.items():
        spec = render(agent, *upgraded, pool=pool).json["spec"]
        assert (spec["osImageURL"], spec["baseOSExtensionsContainerImage"]) == (stream.image,
                                                                                stream.extensions_image)
    assert agent.plan(source_of(agent, *upgraded), "--pool", "edge").json["state"] == "Pending"
    done = agent.apply(source_of(agent, *upgraded), "--pool", "edge").json
    assert (done["state"], done["current"]["image"]) == ("Done", newer["edge"].image)


def test_a_layered_pool_moves_only_when_config_and_image_are_both_there(sysroot, registry):
    agent = Agent(sysroot.path)

    def built_for(config, version):
        return push_image(registry, "built", [layer(os_tree(version))],
                          labels={"machineconfig": name_of(agent, config, os_config())})

    first = built_for(MOTD, "1")
    before = agent.apply(source_of(agent, MOTD, os_config(first))).json["current"]
    assert before["layeredImage"] == first
    deployment, files = sysroot.default, snapshot(sysroot.default / "etc")

    changed = machine_config("50-motd", files=[file("/etc/motd", "changed\n")], extensions=["inside"])
    source = source_of(agent, changed, os_config(first))
    for report in agent.plan(source).json, agent.apply(source).json, agent.status():
        assert (report["state"], report["changes"], report["current"]) == ("Working", [], before)
        assert report["desired"]["config"] in report["waitingFor"]
    assert (sysroot.default, snapshot(sysroot.default / "etc")) == (deployment, files)

    second = built_for(changed, "2")
    done = agent.apply(source_of(agent, changed, os_config(second))).json
    assert (done["state"], done["waitingFor"], done["current"]["layeredImage"]) == ("Done", None, second)
    assert (sysroot.default / "etc/motd").read_text() == "changed\n"


def test_the_service_waits_for_a_build_and_goes_on_by_itself(agent, manifests):
    name = name_of(agent, MOTD)
    before = visible(agent.root)
    write_manifests(manifests / "a.yaml", MOTD, os_config(), os_build(name, "Building"))

    with agent.service("--from", manifests, "--os-backend", "none") as service:
        service.wait_for(lambda: agent.status()["waitingFor"] == "MachineOSBuild build to succeed", "a wait")
        assert visible(agent.root) == before
        write_manifests(manifests / "a.yaml", MOTD, os_config(), os_build(name, "Succeeded", NEW))
        service.wait_for(lambda: agent.status()["state"] == "Done", "the update")
    assert (agent.root / "etc/motd").exists()


def test_builds_decide_which_image_goes_with_a_config(agent):
    ours, pinned = name_of(agent, MOTD), name_of(agent, MOTD, os_config(pre_built=OLD))
    theirs = os_build("rendered-earlier", "Succeeded", OLD, name="earlier")
    twice = os_build(ours, "Succeeded", OLD, name="a"), os_build(ours, "Succeeded", NEW, name="b")

    def outcome(*objects):
        result = agent.plan(source_of(agent, MOTD, *objects), "--os-backend", "none", expect=None)
        return result.codes or result.json["desired"]["layeredImage"] or result.json["state"]

    assert outcome(os_config()) == "Working"
    assert outcome(os_config(OLD)) == OLD
    assert outcome(os_config(OLD), theirs) == "Working"
    assert outcome(os_config(OLD), os_build(ours, "Building")) == "Working"
    assert outcome(os_config(OLD), theirs, os_build(ours, "Failed")) == ["SourceUnavailable"]
    stopped = os_build(ours, "Interrupted", name="stopped")
    assert outcome(os_config(OLD), stopped) == ["SourceUnavailable"]
    assert outcome(os_config(OLD), stopped, os_build(ours, "Building")) == "Working"
    assert outcome(os_config(OLD), theirs, os_build(ours, "Succeeded", NEW)) == NEW
    assert [outcome(os_config(image), *twice) for image in (OLD, NEW)] == [OLD, NEW]
    assert outcome(os_config(pre_built=OLD)) == OLD
    assert outcome(os_config(pre_built=OLD), os_build(pinned, "Succeeded", NEW)) == NEW
    assert outcome(os_config("registry.invalid/built:latest")) == ["InvalidImageReference"]
    assert outcome(os_config(OLD), os_config(OLD, name="second")) == ["InvalidManifest"]
    assert outcome(theirs) == "Pending"


@pytest.mark.parametrize("change", [{"extensions": ["inside", "more"]}, {"extensions": []},
                                    {"extensions": ["inside"], "kernelType": "realtime"}], ids=str)
def test_a_host_on_a_pre_built_image_waits_for_other_extensions_or_another_kernel(agent, change):
    def apply(*objects):
        return agent.apply(source_of(agent, *objects), "--os-backend", "none").json

    def warns(report):
        return any("not installed unless the pre-built image has them" in each for each in report["warnings"])

    installed, layered = machine_config("40-os", extensions=["inside"]), os_config(pre_built=OLD)
    first = apply(installed, layered)
    assert first["state"] == "Done" and warns(first)
    before = apply(installed, MOTD, layered)["current"]
    assert (agent.root / "etc/motd").exists()

    changed = machine_config("40-os", **change)
    report = apply(changed, layered)
    assert (report["state"], report["changes"], report["current"]) == ("Working", [], before)
    assert "since the pre-built image" in report["waitingFor"]

    other = agent.plan(source_of(agent, changed, os_config(pre_built=NEW)), "--os-backend", "none").json
    assert other["desired"]["layeredImage"] == NEW
    done = apply(changed, layered, os_build(report["desired"]["config"], "Succeeded", OLD))
    assert (done["state"], done["current"]["layeredImage"]) == ("Done", OLD) and not warns(done)


def test_a_pre_built_image_is_a_pin(agent, nine):
    objects = MOTD, os_config(pre_built=OLD), os_image_stream(nine)
    assert render(agent, *objects).json["spec"]["osImageURL"] == OLD
    assert "overrides stream rhel-9" in render(agent, *objects, pool_on("rhel-9"), expect=1).stderr
