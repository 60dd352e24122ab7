"""Images in a directory, which skopeo put there."""

import gzip
import json

import pytest

from beds.agent import file
from beds.images import layer, make_tar, os_tree, push_image
from beds.os_host import version_of
from beds.registry_fixtures import host_fixture, image_fixture, preview, skopeo_copy  # noqa: F401
from beds.sysroot import unprotect


@pytest.fixture
def layout(host, image):
    """/var/os of the host, with Tiny Linux 1 at the tag 1."""
    skopeo_copy(image, f"oci:{host.sysroot.var}/os:1")
    return host.sysroot.var / "os"


def test_takes_the_only_image_or_the_one_that_is_named(host, registry, image, layout):
    preview(host, osImageURL="oci:/var/os")
    skopeo_copy(push_image(registry, "os", [layer(os_tree("2"))]), f"oci:{layout}:site/os:2")
    registry.stop()

    for vague in "oci:/var/os", "oci:/var/os:3":
        assert "which has: 1, site/os:2;" in host.refuse("ImagePullFailed", osImageURL=vague)
    assert version_of(host.apply(osImageURL="oci:/var/os:site/os:2")) == "2"
    assert version_of(host.apply(osImageURL=f"oci:/var/os@{image.partition('@')[2]}")) == "1"


@pytest.mark.slow
def test_a_layer_may_be_larger_than_any_file_that_is_read_whole(host, registry):
    stored = gzip.compress(make_tar(os_tree("1")) + bytes(65 << 20), compresslevel=0)
    skopeo_copy(push_image(registry, "os", [layer(stored)]), f"oci:{host.sysroot.var}/os:1")
    preview(host, osImageURL="oci:/var/os")


def test_refuses_what_is_damaged_or_missing(host, image, layout):
    for digest in image.partition("@")[2], layer(os_tree("1")).digest:
        path = layout / "blobs" / digest.replace(":", "/")
        sound = path.read_bytes()
        path.write_bytes(sound + b" ")
        assert digest in host.refuse("ImageCorrupt", osImageURL="oci:/var/os:1")
        path.unlink()
        assert path.name in host.refuse("ImagePullFailed", osImageURL="oci:/var/os:1")
        path.write_bytes(sound)

    assert "no file /var/absent/index.json" in host.refuse("ImagePullFailed", osImageURL="oci:/var/absent")
    assert "absolute" in host.refuse("InvalidImageReference", osImageURL="oci:var/os")


def test_looks_outside_the_root_only_for_what_is_not_inside(host, registry, layout, tmp_path):
    outside = tmp_path / "os"
    skopeo_copy(push_image(registry, "os", [layer(os_tree("2"))]), f"oci:{outside}:1")
    assert version_of(host.apply(osImageURL=f"oci:{outside}")) == "2"

    (host.sysroot.var / "link").symlink_to(outside)
    assert "no file" in host.refuse("ImagePullFailed", osImageURL="oci:/var/link")

    inside = host.sysroot.default / outside.relative_to("/")
    unprotect(host.sysroot.default)
    inside.parent.mkdir(parents=True)
    inside.symlink_to("/var/os")
    assert version_of(host.apply(osImageURL=f"oci:{outside}:1")) == "1"


def test_follows_a_tag_below_a_directory_with_an_at_sign(host, registry):
    (host.sysroot.var / "a@b").mkdir()
    for version in "1", "2":
        skopeo_copy(push_image(registry, "os", [layer(os_tree(version))]), f"oci:{host.sysroot.var}/a@b/os:1")
        assert version_of(host.apply(osImageURL="oci:/var/a@b/os:1")) == version


@pytest.mark.parametrize("scope", ["/var/os/", "oci:/var/os", "/"])
def test_a_policy_with_a_scope_that_is_no_directory_accepts_nothing(host, layout, scope):
    policy = {"default": [{"type": "insecureAcceptAnything"}],
              "transports": {"oci": {scope: [{"type": "reject"}]}}}
    files = [file("/etc/containers/policy.json", json.dumps(policy))]
    assert "is no directory" in host.refuse("ImageNotTrusted", osImageURL="oci:/var/os:1", files=files)
