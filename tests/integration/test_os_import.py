"""From an image's layers to a deployment's tree."""

import io
import os
import re
import stat
import tarfile

import pytest

from beds.agent import snapshot, write_files
from beds.images import (Directory, File, Hardlink, Layer, Symlink, kernel_tree, layer, make_tar, os_tree,
                         push_image)
from beds.os_host import OsHost
from beds.registry import digest_of

OBJECT = "sysroot/ostree/repo/objects/ab/cd.file"


@pytest.fixture
def host(sysroot, manifests):
    return OsHost(sysroot, manifests)


@pytest.fixture
def derive(registry):
    """Pushes Tiny Linux 1 with more layers, each a tree or a tar."""
    return lambda *sources: push_image(registry, "os", [layer(each) for each in (os_tree("1"), *sources)])


def names(directory):
    return sorted(path.name for path in directory.iterdir())


def tar_of(*entries):
    """Empty entries, each given by the attributes of a TarInfo."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for attributes in entries:
            info = tarfile.TarInfo()
            for name, value in attributes.items():
                setattr(info, name, value)
            tar.addfile(info)
    return buffer.getvalue()


def test_whiteouts_remove_what_lower_layers_have_and_nothing_else(host, derive):
    root = host.apply(osImageURL=derive(
        {"usr/a/file": "1", "usr/a/tree/x": "1", "usr/a/kept": "1", "usr/b/old": "1", "etc/gone": "1"},
        {"usr/a/.wh.file": "", "usr/a/.wh.tree": "", "usr/a/.wh.absent": "", "etc/.wh.gone": "",
         "usr/b/-before": "2", "usr/b/.wh..wh..opq": "", "usr/b/new": "2"}))
    assert names(root / "usr/a") == ["kept"]
    assert names(root / "usr/b") == ["-before", "new"]
    assert not (root / "etc/gone").exists()


def test_a_later_layer_changes_the_type_of_a_path(host, derive):
    root = host.apply(osImageURL=derive(
        {"usr/was-file": "1", "usr/was-directory/x": "1"},
        {"usr/was-file": Directory(), "usr/was-file/x": "2", "usr/was-directory": "2"}))
    assert (root / "usr/was-file/x").read_text() == (root / "usr/was-directory").read_text() == "2"


def test_hard_links_work_within_and_across_layers(host, derive):
    root = host.apply(osImageURL=derive(
        {"etc/first": "same", "usr/second": Hardlink("./etc/first")},
        {"usr/new/third": Hardlink("usr/second"), "usr/.wh.second": ""}))
    assert (root / "etc/first").read_text() == (root / "usr/new/third").read_text() == "same"
    assert not (root / "usr/second").exists()


def test_takes_the_files_of_an_encapsulated_commit_and_not_its_repository(host, derive):
    root = host.apply(osImageURL=derive({OBJECT: File("tool", 0o755), "usr/bin/tool": Hardlink(OBJECT)}))
    assert (root / "usr/bin/tool").read_text() == "tool"
    assert names(root / "sysroot") == []


def test_no_symlink_leads_out_of_the_image(host, derive, tmp_path):
    outside = tmp_path / "outside"
    write_files(outside, {"kept": "the host's"})
    before = snapshot(outside)
    links = {"usr/absolute": Symlink(str(outside)), "usr/relative": Symlink("../" * 30 + str(outside))}
    root = host.apply(osImageURL=derive(
        {**links, "usr/absolute/a": "x", "usr/relative/b": "x"},
        {"usr/absolute/c": "x", "usr/relative/.wh.kept": "", "usr/absolute/.wh..wh..opq": ""},
        {"usr/copy": Hardlink("usr/relative/c")}))
    assert snapshot(outside) == before
    assert (root / "usr/copy").read_text() == "x"
    assert "hard link to no file" in host.refuse(
        "ImageCorrupt", osImageURL=derive(links, {"usr/copy": Hardlink("usr/absolute/kept")}))


def test_keeps_owners_modes_names_and_xattrs(host, derive):
    root = host.apply(osImageURL=derive(
        {"usr/private": Directory(0o700), "usr/bin/su": File("su", 0o4750, 7, 8), "usr/Főtanúsítvány": "ca"},
        {"usr/private/key": "an implied parent does not reset the mode"},
        tar_of({"name": "usr/bin/ping", "pax_headers": {"SCHILY.xattr.user.role": "icmp"}})))
    su = (root / "usr/bin/su").stat()
    assert (stat.S_IMODE(su.st_mode), su.st_uid, su.st_gid) == (0o4750, 7, 8)
    assert stat.S_IMODE((root / "usr/private").stat().st_mode) == 0o700
    assert (root / "usr/Főtanúsítvány").read_text() == "ca"
    assert os.getxattr(root / "usr/bin/ping", "user.role") == b"icmp"


def test_drops_what_only_a_container_needs(host, derive):
    root = host.apply(osImageURL=derive(
        {"etc/hostname": "", "etc/resolv.conf": "search lab\n", "tmp/build": "x", "run/lock/x": "x"},
        tar_of({"name": "usr/null", "type": tarfile.CHRTYPE},
               {"name": "usr/alias", "type": tarfile.LNKTYPE, "linkname": "usr/null"})))
    assert names(root / "tmp") == names(root / "run") == []
    assert not {"null", "alias"} & set(names(root / "usr"))
    assert not (root / "etc/hostname").exists()
    assert (root / "usr/etc/resolv.conf").read_text() == "search lab\n"


def test_drops_the_xattrs_that_describe_the_build_host(host, derive):
    records = {f"SCHILY.xattr.{name}": "y"
               for name in ("security.selinux", "system.nfs4_acl", "trusted.overlay.opaque", "user.kept")}
    commit = host.stage(osImageURL=derive(tar_of({"name": "usr/tool", "pax_headers": records})))
    assert re.findall(r"b'([\w.]+)'", host.sysroot.ostree("ls", "--xattrs", commit, "/usr/tool")) == [
        "user.kept"]


def test_keeps_the_contents_of_var_where_the_host_can_take_them(host, derive):
    root = host.apply(osImageURL=derive({"var/lib/seed": "x"}))
    assert (root / "var/lib/seed").exists() != (root / "usr/share/factory/var/lib/seed").exists()


def test_reads_uncompressed_and_empty_layers(host, registry):
    tar = make_tar({**os_tree("1"), "usr/large": bytes(range(256)) * 20000})
    layers = [Layer(each, digest_of(each)) for each in (tar, bytes(1024))]
    root = host.apply(osImageURL=push_image(registry, "os", layers))
    assert (root / "usr/large").read_bytes() == bytes(range(256)) * 20000


def test_labels_the_tree_by_its_own_selinux_policy(host, derive, monkeypatch):
    # libostree 2022.7 leaks while it labels.
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")
    # Only staged, because deploying would run the image's semodule.
    commit = host.stage(osImageURL=derive({
        "etc/selinux/config": "SELINUX=enforcing\nSELINUXTYPE=tiny\n",
        "etc/selinux/tiny/policy/policy.33": "policy",
        "etc/selinux/tiny/contexts/files/file_contexts":
            "/.* system_u:object_r:default_t:s0\n/usr/bin/.* system_u:object_r:bin_t:s0\n",
    }, tar_of({"name": "usr/bin/tool", "pax_headers": {"SCHILY.xattr.user.role": "kept"}})))
    listing = host.sysroot.ostree("ls", "--xattrs", commit, "/usr/bin/tool")
    assert "system_u:object_r:bin_t:s0" in listing and "user.role" in listing


@pytest.mark.parametrize("source, reason", [
    pytest.param({"usr/../../escape": "x"}, '".."', id="dot-dot"),
    pytest.param({"usr/link": Hardlink("../outside")}, '".."', id="link-dot-dot"),
    pytest.param({"usr/link": Hardlink("usr/absent")}, "hard link to no file", id="dangling-link"),
    pytest.param({"usr/.wh...": ""}, "whiteout of no name", id="whiteout-dot-dot"),
    pytest.param({"usr/file": "x", "usr/file/x": "x"}, "/usr/file", id="below-own-file"),
    pytest.param({"etc/passwd/x": "x"}, "/etc/passwd", id="below-lower-file"),
    pytest.param({"usr/loop": Symlink("loop"), "usr/loop/x": "x"}, "loop of symbolic links", id="loop"),
    pytest.param({"usr/far": Symlink("d/" * 200), "usr/far/x": "x"}, "too long", id="deep-symlink"),
    pytest.param({f"{OBJECT}-xattrs-link": "junk", OBJECT: "x"}, "no list of xattrs", id="xattrs-junk"),
    pytest.param({f"{OBJECT}.xattrs": bytes(2 << 20), OBJECT: "x"}, "1 MiB", id="xattrs-large"),
    pytest.param({f"{OBJECT}.xattrs": Symlink("/"), OBJECT: "x"}, "no file", id="xattrs-symlink"),
    pytest.param({f"{OBJECT}.xattrs": Hardlink("etc/passwd"), OBJECT: "x"}, "no xattrs", id="xattrs-lower"),
    pytest.param({"d/" * 200 + "x": "x"}, "too long", id="deep"),
    pytest.param(tar_of({"name": "usr/vast", "pax_headers": {"size": str(65 << 30)}}), "64 GiB", id="vast"),
    pytest.param(b"no archive" * 100, "tar archive", id="not-tar"),
    pytest.param(make_tar({"usr/cut": bytes(5000)})[:2000], "tar archive", id="cut-short"),
])
def test_refuses_a_malformed_layer(host, derive, source, reason):
    assert reason in host.refuse("ImageCorrupt", osImageURL=derive(source))


@pytest.mark.parametrize("change, reason", [
    ({"usr/lib/.wh.modules": ""}, "vmlinuz"),
    ({"usr/lib/modules/1.0.0/.wh.initramfs.img": ""}, "initramfs.img"),
    (kernel_tree("2.0.0"), "more than one kernel"),
    ({"usr/lib/.wh.os-release": ""}, "os-release"),
    ({".wh.sysroot": ""}, "/sysroot"),
    ({"var": "a file"}, "/var"),
])
def test_names_what_keeps_an_image_from_booting(host, derive, change, reason):
    assert reason in host.refuse("ImageNotBootable", osImageURL=derive(change))


def test_only_the_latest_pull_that_came_to_nothing_stays_cached(host, registry):
    base, *tops = (layer(each) for each in (
        os_tree("1"), {"usr/superseded": "superseded"}, {".wh.sysroot": "", "usr/refused": "refused"},
        {"usr/half": "half"}))
    host.apply(osImageURL=push_image(registry, "os", [base]))
    host.stage(osImageURL=push_image(registry, "os", [base, tops[0]]))
    host.refuse("ImageNotBootable", osImageURL=push_image(registry, "os", [base, tops[1]]))
    assert host.cached_layers() == {base.digest, tops[1].digest}

    host.refuse("ImageCorrupt", osImageURL=push_image(registry, "os", [tops[2], layer(b"no archive" * 100)]))
    assert host.cached_layers() == {base.digest, tops[2].digest}
    stored = {path.read_bytes() for path in host.sysroot.path.glob("ostree/repo/objects/*/*.file")
              if not path.is_symlink()}
    assert stored & {b"superseded", b"refused", b"half"} == {b"half"}
    host.sysroot.ostree("fsck")


def test_lists_all_that_an_application_image_lacks(host, registry):
    image = push_image(registry, "app", [layer({"app": "x"})])
    host.refuse(*["ImageNotBootable"] * 4, osImageURL=image)
