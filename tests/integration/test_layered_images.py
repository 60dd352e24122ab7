"""Images that are built on another: as a Node's desiredImage, and applied without a reboot."""

import pytest

from beds.agent import Agent, file, machine_config, snapshot, write_files, write_manifests
from beds.images import Directory, File, Symlink, layer, os_tree, push_image
from beds.os_host import OsHost
from beds.plain import changes

pytestmark = pytest.mark.slow

POLICIES = "etc/crio/policies"
BASE = layer({**os_tree("1"), f"{POLICIES}/kept.json": "1", f"{POLICIES}/edited.json": "1",
              f"{POLICIES}/deleted.json": "1", "usr/lib/systemd/system/crio.service": "[Service]\n"})
LEFTOVERS = {"var/cache/dnf/metadata": "x", "var/log/dnf.log": "x", "tmp/build": "x", "etc/.pwd.lock": "",
             "run/secrets": Directory(), "etc/hosts": "", "etc/hostname": "", "etc/ld.so.cache": "x",
             "usr/share/rpm/rpmdb.sqlite-shm": "x", "etc/machine-config-daemon/currentconfig": "stale"}
HARMLESS = {f"{POLICIES}/edited.json": "2", f"{POLICIES}/added.json": File("2", 0o600),
            f"{POLICIES}/link.json": Symlink("added.json"), f"{POLICIES}/.wh.deleted.json": ""}


@pytest.fixture
def build(registry):
    return lambda *trees: push_image(registry, "os", [BASE, *map(layer, trees)])


@pytest.fixture
def os_host(sysroot, manifests, build):
    made = OsHost(sysroot, manifests)
    made.apply(osImageURL=build())
    return made


def source(os_host, **config):
    return write_manifests(os_host.sysroot.path.with_name("live.yaml"), machine_config("50-os", **config))


def apply_and_stay_up(os_host, **config):
    """With --no-reboot, the shutdown that --root plays never comes."""
    result = os_host.agent.apply(source(os_host, **config), "--no-reboot")
    assert (result.json["state"], result.json["disruption"]) == ("Done", ["Reload"])
    assert os_host.agent.apply(source(os_host, **config), "--no-reboot").json["changes"] == []
    return result


def policies(root):
    return {path.name: path.read_text() for path in (root / POLICIES).iterdir()}


def test_files_that_need_no_reboot_arrive_live_despite_the_builds_leftovers(os_host, build):
    running, image = os_host.sysroot.default, build({**HARMLESS, **LEFTOVERS})
    plan = os_host.plan(osImageURL=image)
    result = apply_and_stay_up(os_host, osImageURL=image)

    assert plan.json["disruption"] == ["Reload"] and changes(plan) == changes(result)
    assert changes(result)[0] == ("change", "image", image) and result.json["current"]["image"] == image
    assert os_host.sysroot.default == running
    assert policies(running) == {"kept.json": "1", "edited.json": "2", "added.json": "2", "link.json": "2"}
    assert not (running / "etc/ld.so.cache").exists()
    assert "unlocked=true" in (os_host.sysroot.path / "ostree/mcagent-staged").read_text()


def test_the_next_boot_runs_the_image_and_its_files_are_then_the_os_own(os_host, build):
    running, image = os_host.sysroot.default, build({**HARMLESS, **LEFTOVERS})
    booted = os_host.apply(osImageURL=image)

    assert booted != running and policies(booted) == policies(booted / "usr") == policies(running)
    before = snapshot(booted / "etc")
    assert os_host.apply(osImageURL=image) == booted and snapshot(booted / "etc") == before
    write_files(booted, {f"{POLICIES}/added.json": "the admin's"})
    assert os_host.plan(osImageURL=image).json["changes"] == []


def test_a_second_live_image_takes_back_what_the_first_brought(os_host, build):
    apply_and_stay_up(os_host, osImageURL=build(HARMLESS))
    apply_and_stay_up(os_host, osImageURL=build({f"{POLICIES}/kept.json": "3"}))
    assert policies(os_host.sysroot.default) == {"kept.json": "3", "edited.json": "1", "deleted.json": "1"}


def test_the_image_stays_staged_through_other_updates_and_is_staged_again_if_a_crash_loses_it(os_host, build):
    image, staged = build(HARMLESS), os_host.sysroot.path / "ostree/mcagent-staged"
    apply_and_stay_up(os_host, osImageURL=image)
    record = staged.read_text()
    config = {"osImageURL": image, "files": [file(f"/{POLICIES}/managed.json", "{}")]}
    apply_and_stay_up(os_host, **config)
    assert staged.read_text() == record

    staged.unlink()
    result = os_host.agent.apply(source(os_host, **config), "--no-reboot")
    assert (changes(result), result.json["disruption"]) == ([("change", "image", image)], [])
    assert "unlocked=true" in staged.read_text()


def test_the_config_and_the_admins_edits_win_over_the_image(os_host, build):
    write_files(os_host.sysroot.default, {f"{POLICIES}/deleted.json": "the admin's"})
    apply_and_stay_up(os_host, osImageURL=build(HARMLESS),
                      files=[file(f"/{POLICIES}/edited.json", "managed")])
    found = policies(os_host.sysroot.default)
    assert (found["deleted.json"], found["edited.json"]) == ("the admin's", "managed")


@pytest.mark.parametrize("tree, config", [
    ({"usr/bin/tool": "x"}, {}),
    ({"usr/lib/systemd/system/crio.service": File("[Service]\n", 0o600)}, {}),
    ({"usr/lib/systemd/system/.wh.crio.service": ""}, {}),
    ({"usr/share/empty": Directory()}, {}),
    ({"etc/chrony.conf": "x"}, {}),
    ({"etc/hosts": "192.0.2.1 example\n"}, {}),
    ({}, {"kernelArguments": ["nosmt"]}),
    ({}, {"files": [file("/etc/motd", "x")]}),
    # ostree's merge would take the managed file for the old default, and replace it.
    ({}, {"files": [file(f"/{POLICIES}/edited.json", "1")]}),
])
def test_anything_else_takes_a_reboot(os_host, build, tree, config):
    running = snapshot(os_host.sysroot.etc), os_host.sysroot.etc
    result = os_host.agent.apply(source(os_host, osImageURL=build({**HARMLESS, **tree}), **config))
    assert (result.json["state"], result.json["disruption"]) == ("Done", ["Drain", "Reboot"])
    assert snapshot(running[1]) == running[0]


def test_a_nodes_desired_image_replaces_the_configs_and_leaving_it_takes_one_reboot(host, sysroot, build):
    host.agent, host.backend = Agent(sysroot.path), "auto"
    base, layered = build(), build({"usr/bin/tool": "x"})
    config = host.create_config("os", osImageURL=base)

    with host.service():
        host.settle_on(config, layered)
        on_layered = sysroot.default
        assert (on_layered / "usr/bin/tool").exists() and host.controller.node()["currentImage"] == layered
        checked = host.once("--exit-code")
        assert (checked.json["state"], checked.json["current"]["image"]) == ("Done", layered)

        host.settle_on(config)
    assert sysroot.deployments[1] == on_layered and not (sysroot.default / "usr/bin/tool").exists()
    assert (sysroot.etc / "example.conf").read_text() == "os"
    assert host.controller.node()["currentImage"] is None
