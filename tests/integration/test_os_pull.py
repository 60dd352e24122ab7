"""Pulling OS images from a registry."""

import json

import pytest

from beds.agent import snapshot, write_files
from beds.images import ARCHITECTURE, layer, os_tree, push_image, push_tiny_stream
from beds.os_host import OsHost, version_of
from beds.registry import insecure_registries_conf

DOCKER_TYPE = "application/vnd.docker.distribution.manifest.v2+json"


@pytest.fixture
def host(sysroot, manifests):
    return OsHost(sysroot, manifests)


@pytest.fixture
def image(registry):
    return push_image(registry, "os", [layer(os_tree("1"))])


def fetches(registry, part):
    return sum(method == "GET" and part in path for method, path in registry.requests())


def test_pulls_by_digest(host, image):
    assert version_of(host.apply(osImageURL=image)) == "1"
    assert host.agent.status()["current"]["image"] == image


def test_pulls_by_tag(host, registry, image):
    push_image(registry, "os", [layer(os_tree("2"))], tag="stable")
    assert version_of(host.apply(osImageURL=f"{registry.host}/os:stable")) == "2"


def test_pulls_a_docker_manifest(host, registry, image):
    manifest = json.loads(registry.manifest_path(image).read_bytes())
    manifest["mediaType"] = DOCKER_TYPE
    manifest["config"]["mediaType"] = "application/vnd.docker.container.image.v1+json"
    manifest["layers"][0]["mediaType"] = "application/vnd.docker.image.rootfs.diff.tar.gzip"
    reference = registry.push_manifest("os", json.dumps(manifest).encode(), "docker", DOCKER_TYPE)
    assert version_of(host.apply(osImageURL=reference)) == "1"


def test_takes_this_platform_from_an_index(host, registry, image):
    foreign = push_image(registry, "os", [layer(os_tree("2"))], architecture="mips")
    index = registry.push_index("os", {"mips": foreign, ARCHITECTURE: image})
    assert version_of(host.apply(osImageURL=index)) == "1"


def test_refuses_an_image_for_another_architecture(host, registry):
    foreign = push_image(registry, "os", [layer(os_tree("2"))], architecture="mips")
    for reference in foreign, registry.push_index("os", {"mips": foreign}):
        assert "mips" in host.refuse("ImageNotBootable", osImageURL=reference)


@pytest.mark.parametrize("damage", [
    pytest.param(lambda blob: layer(os_tree("6")).blob.ljust(len(blob), b"\0")[:len(blob)], id="other-tree"),
    pytest.param(lambda blob: blob[:4] + b"\1" + blob[5:], id="same-tree"),
    pytest.param(lambda blob: blob[:100] + bytes(20) + blob[120:], id="broken-gzip"),
    pytest.param(lambda blob: blob[:-50], id="short"),
    pytest.param(lambda blob: blob + bytes(50), id="long"),
])
def test_a_corrupt_layer_is_refused_and_not_cached(host, registry, image, damage):
    sound = layer(os_tree("1"))
    registry.blob_path(sound.digest).write_bytes(damage(sound.blob))
    assert sound.digest in host.refuse("ImageCorrupt", osImageURL=image)
    assert host.cached_layers() == set()

    registry.blob_path(sound.digest).write_bytes(sound.blob)
    assert version_of(host.apply(osImageURL=image)) == "1"


def test_refuses_a_manifest_that_does_not_match_its_digest(host, registry, image):
    path = registry.manifest_path(image)
    path.write_bytes(path.read_bytes() + b" ")
    assert "does not match" in host.refuse("ImageCorrupt", osImageURL=image)


def test_refuses_a_config_that_does_not_match_its_digest(host, registry, image):
    path = registry.blob_path(json.loads(registry.manifest_path(image).read_bytes())["config"]["digest"])
    path.write_bytes(path.read_bytes().replace(b"linux", b"Linux"))
    assert "does not match" in host.refuse("ImageCorrupt", osImageURL=image)


def test_names_the_registrys_reason(host, registry, image):
    message = host.refuse("ImagePullFailed", osImageURL=f"{registry.host}/os:absent")
    assert "404" in message and "manifest unknown" in message


def test_plain_http_needs_insecure_which_a_drop_in_can_give(host, registry, image):
    (host.sysroot.etc / "containers/registries.conf").unlink()
    assert "insecure = true" in host.refuse("ImagePullFailed", osImageURL=image)
    assert fetches(registry, "/manifests/") == 0

    write_files(host.sysroot.etc,
                {"containers/registries.conf.d/50-lab.conf": insecure_registries_conf(registry.host)})
    assert version_of(host.apply(osImageURL=image)) == "1"


def test_does_not_contact_a_blocked_registry(host, registry, image):
    blocked = insecure_registries_conf(registry.host) + "blocked = true\n"
    write_files(host.sysroot.etc, {"containers/registries.conf.d/50-lab.conf": blocked})
    assert "blocked" in host.refuse("ImagePullFailed", osImageURL=image)
    assert fetches(registry, "/manifests/") == 0


def test_pulls_from_the_location_of_a_prefix(host, registry, image):
    table = f'prefix = "{registry.host}/alias"\nlocation = "{registry.host}/os"\ninsecure = true\n'
    write_files(host.sysroot.etc, {"containers/registries.conf": "[[registry]]\n" + table})
    assert version_of(host.apply(osImageURL=f"{registry.host}/alias")) == "1"


def test_fetches_a_shared_layer_once(host, registry):
    base = layer(os_tree("1"))
    for name in "a", "b":
        root = host.apply(osImageURL=push_image(registry, name, [base, layer({"usr/name": name})]))
        assert (root / "usr/name").read_text() == name
    assert fetches(registry, base.digest) == 1


def test_returns_to_a_cached_image_with_the_registry_down(host, registry, image):
    host.apply(osImageURL=image)
    host.apply(osImageURL=push_image(registry, "os", [layer(os_tree("2"))]))
    registry.stop()
    assert version_of(host.apply(osImageURL=image)) == "1"


def test_drops_the_layers_that_no_deployment_needs(host, registry):
    layers = [layer(os_tree(version)) for version in "123"]
    for each in layers:
        host.apply(osImageURL=push_image(registry, "os", [each]))
    assert host.cached_layers() == {each.digest for each in layers[1:]}
    host.sysroot.ostree("fsck")


def test_a_dry_run_looks_into_the_images_and_leaves_nothing(host, registry, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    stream = push_tiny_stream(registry, "1", ["usbguard"])
    before = snapshot(host.sysroot.path)

    assert host.plan(**stream.spec, extensions=["usbguard"]).codes == []
    assert host.plan(1, **stream.spec, extensions=["ipsec"]).codes == ["ExtensionUnavailable"]
    assert snapshot(host.sysroot.path) == before
    assert list(scratch.iterdir()) == []


def test_a_dry_run_uses_the_cached_layers(host, registry, image):
    base = layer(os_tree("1"))
    host.apply(osImageURL=image)
    host.plan(osImageURL=push_image(registry, "os", [base, layer({"usr/more": "x"})]))
    assert fetches(registry, base.digest) == 1
