"""Images that are named by a tag, which may move."""

import signal

import pytest

from beds.agent import file, machine_config, write_files, write_manifests
from beds.images import extension_tree, layer, os_tree, push_image
from beds.os_host import OsHost, version_of

pytestmark = pytest.mark.slow


@pytest.fixture
def host(sysroot, manifests):
    return OsHost(sysroot, manifests)


def move_tag(registry, version):
    """Returns the name with the tag, and the digest."""
    image = push_image(registry, "os", [layer(os_tree(version))], tag="stable")
    return f"{registry.host}/os:stable", image.split("@")[1]


def wait_for_digest(host, service, digest):
    def verified():
        report = host.agent.status()
        return report["state"] == "Done" and list(report["tags"].values()) == [digest]
    service.wait_for(verified, f"the image {digest}")


def test_one_pass_follows_a_tag_that_has_moved_and_only_then(host, registry):
    name, _ = move_tag(registry, "1")
    first = host.apply(osImageURL=name)
    assert host.apply(osImageURL=name) == first

    _, digest = move_tag(registry, "2")
    assert host.plan(osImageURL=name).json["changes"] == [
        {"kind": "image", "action": "change", "name": name, "detail": digest}]
    second = host.apply(osImageURL=name)
    assert version_of(second) == "2" and host.agent.status()["current"]["image"] == name
    assert host.apply(osImageURL=f"{registry.host}/os@{digest}") == second


def test_the_extensions_image_is_followed_too(host, registry):
    config = {"osImageURL": move_tag(registry, "1")[0], "extensions": ["tool"],
              "baseOSExtensionsContainerImage": f"{registry.host}/extensions:stable"}
    for text in "old", "new":
        push_image(registry, "extensions", [layer(extension_tree("tool", "1", {"usr/bin/tool": text}))],
                   tag="stable")
        assert (host.apply(**config) / "usr/bin/tool").read_text() == text


def test_a_registry_that_is_down_holds_up_no_other_change(host, registry):
    name, _ = move_tag(registry, "1")
    host.apply(osImageURL=name)
    registry.stop()
    assert (host.apply(osImageURL=name, files=[file("/etc/motd", "x")]) / "etc/motd").read_text() == "x"
    assert "the tag is taken to be where it was" in host.plan(osImageURL=name).json["warnings"][0]
    assert "looking up" in host.refuse("ImagePullFailed", osImageURL=f"{registry.host}/os:other")


@pytest.mark.parametrize("interval", [0, 1], ids=["on reload", "at the interval"])
def test_the_service_looks_again(host, registry, manifests, interval):
    name, first = move_tag(registry, "1")
    write_files(host.sysroot.etc, {"mcagent/mcagent.conf": f"tag-interval-s={interval}\n"})
    write_manifests(manifests / "os.yaml", machine_config("50-os", osImageURL=name))

    with host.agent.service("--from", manifests) as service:
        wait_for_digest(host, service, first)
        _, second = move_tag(registry, "2")
        if interval == 0:
            service.process.send_signal(signal.SIGHUP)
        wait_for_digest(host, service, second)
    assert version_of(host.sysroot.default) == "2"


def test_an_update_keeps_the_digest_that_it_began_with(host, registry):
    name, digest = move_tag(registry, "1")
    host.stage(osImageURL=name)
    move_tag(registry, "2")
    assert version_of(host.apply(osImageURL=name)) == "1"
    assert host.agent.status()["tags"] == {name: digest}
    assert version_of(host.apply(osImageURL=name)) == "2"
