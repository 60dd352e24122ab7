"""Images from the real tools, held against what `umoci unpack` and `ostree checkout` make of them."""

import json
import os
import re
import shutil
import struct

import pytest

from beds.agent import snapshot, write_files
from beds.certificates import Authority
from beds.encapsulate import FORMS, REPOSITORY, encapsulate, list_commit
from beds.images import (ARCHITECTURE, Directory, File, Hardlink, Symlink, layer, make_tar, os_tree,
                         push_image)
from beds.os_host import OsHost
from beds.parts import need
from beds.process import run
from beds.registry import Registry, auth_json
from beds.registry_fixtures import container_tool
from beds.selinux import reference_policy

pytestmark = pytest.mark.slow

NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
LONG_NAME = "usr/share/" + "/".join(["long-name" * 9] * 3)
BASE = {
    **os_tree("1"),
    "lib": Symlink("usr/lib"),
    "usr/share/factory": Directory(),
    "usr/bin/ping": File("ping", 0o755),
    "usr/bin/su": File("su", 0o4750, 7, 8),
    "usr/bin/tool": File("tool", 0o755),
    "usr/bin/alias": Hardlink("usr/bin/tool"),
    "usr/bin/sh": Symlink("tool"),
    "usr/lib/private": Directory(0o700),
    "usr/lib/private/empty": "",
    "usr/lib/old/a": "a",
    "usr/lib/old/b": "b",
    "usr/share/Főtanúsítvány with spaces": bytes(range(256)) * 999,
    LONG_NAME: "long",
    "etc/dropped": "dropped",
    "var/lib/seed": "seed",
}


@pytest.fixture
def registry(tmp_path):
    """With TLS and a password."""
    for program in "docker-registry", "openssl", "htpasswd":
        need(program)
    with Registry(tmp_path / "registry", Authority(tmp_path / "authority")) as running:
        write_files(running.directory, {"ca/ca.crt": running.authority.pem,
                                        "auth.json": auth_json(running.host)})
        yield running


@pytest.fixture
def host(sysroot, manifests, registry):
    (sysroot.etc / "containers/registries.conf").unlink()
    write_files(sysroot.etc, {f"containers/certs.d/{registry.host}/ca.crt": registry.authority.pem,
                              "ostree/auth.json": auth_json(registry.host)})
    return OsHost(sysroot, manifests)


def fill(root):
    root.mkdir(exist_ok=True)
    archive = root.with_name("base.tar")
    archive.write_bytes(make_tar(BASE))
    run("tar", "-C", root, "--numeric-owner", "-xpf", archive)
    os.setxattr(root / "usr/bin/ping", "security.capability", NET_RAW)
    os.setxattr(root / "usr/bin/tool", "user.role", b"zero \0 and \xff")


def edit(root):
    """What a derived build does: every kind of change, so that the tools must write whiteouts."""
    (root / "etc/dropped").unlink()
    shutil.rmtree(root / "usr/lib/old")
    (root / "usr/bin/sh").unlink()
    write_files(root, {"usr/lib/old/c": "c", "usr/bin/tool": "newer", "usr/bin/sh/x": "x", "etc/added": "x"})
    os.link(root / "usr/bin/su", root / "usr/bin/sudo")
    (root / "usr/lib/private").chmod(0o710)


def describe(root):
    """Type, mode, owner, contents and xattrs, at the paths that they have in an image."""
    def xattrs(path):
        return {name: os.getxattr(path, name, follow_symlinks=False)
                for name in os.listxattr(path, follow_symlinks=False) if name != "security.selinux"}

    return {re.sub(r"^usr/(etc|share/factory/(var))\b", lambda match: match[2] or match[1], name):
            (*facts, xattrs(root / name))
            for name, facts in ((name.lstrip("/"), facts) for name, facts in snapshot(root).items())
            if not name.startswith("sysroot/")}


def imported(host, image, scratch):
    commit = host.apply(osImageURL=image).stem
    host.sysroot.ostree("checkout", commit, str(scratch / "imported"))
    return describe(scratch / "imported")


def unpacked(layout, scratch):
    need("umoci")
    run("umoci", "unpack", "--image", f"{layout}:os", scratch / "unpacked")
    return describe(scratch / "unpacked/rootfs")


def skopeo_copy(registry, *arguments):
    trust = (f"--{side}-cert-dir={registry.directory}/ca" for side in ("src", "dest"))
    container_tool("skopeo", "--insecure-policy", "copy", f"--authfile={registry.directory}/auth.json",
                   *trust, *arguments)


def push(registry, layout, *options, tag="os"):
    digest = layout.with_name("digest")
    skopeo_copy(registry, f"--digestfile={digest}", *options, f"oci:{layout}:{tag}",
                f"docker://{registry.host}/os:1")
    return f"{registry.host}/os@{digest.read_text()}"


def make_with_umoci(scratch):
    need("umoci")
    image = f"{scratch}/layout:os"
    run("umoci", "init", "--layout", scratch / "layout")
    run("umoci", "new", "--image", image)
    for step in fill, edit:
        bundle = scratch / step.__name__
        run("umoci", "unpack", "--image", image, bundle)
        step(bundle / "rootfs")
        run("umoci", "repack", "--image", image, bundle)
    return scratch / "layout"


def buildah(scratch, *arguments):
    return container_tool("buildah", "--storage-driver=vfs", f"--root={scratch}/storage",
                          f"--runroot={scratch}/run", *arguments)


def make_with_buildah(scratch):
    image = "scratch"
    for step in fill, edit:
        container = buildah(scratch, "from", "--pull-never", image)
        step(scratch / buildah(scratch, "mount", container))
        image = buildah(scratch, "commit", "--quiet", container, step.__name__)
    buildah(scratch, "push", "--quiet", image, f"oci:{scratch}/layout:os")
    return scratch / "layout"


@pytest.mark.parametrize("make, options, media_type", [
    (make_with_umoci, [], "tar+gzip"),
    (make_with_umoci, ["--format=v2s2"], "tar.gzip"),
    (make_with_buildah, ["--dest-compress", "--dest-compress-format=zstd"], "tar+zstd"),
    (make_with_buildah, ["--dest-compress", "--dest-compress-format=zstd:chunked"], "tar+zstd"),
], ids=["umoci", "umoci-docker", "buildah-zstd", "buildah-zstd-chunked"])
def test_an_image_imports_to_what_umoci_unpacks(host, registry, tmp_path, make, options, media_type):
    layout = make(tmp_path)
    image = push(registry, layout, *options)
    manifest = json.loads(registry.manifest_path(image).read_text())
    assert [each["mediaType"][-8:] for each in manifest["layers"]] == [media_type] * 2

    tree = imported(host, image, tmp_path)
    assert tree == unpacked(layout, tmp_path)
    assert tree["usr/bin/ping"][-1] == {"security.capability": NET_RAW}
    assert "usr/lib/old/c" in tree and "usr/lib/old/a" not in tree


def test_takes_this_architecture_from_an_index_that_buildah_made(host, registry, tmp_path):
    layout = make_with_buildah(tmp_path)
    foreign = buildah(tmp_path, "from", "scratch")
    buildah(tmp_path, "config", "--arch=mips64le", foreign)
    buildah(tmp_path, "commit", "--quiet", foreign, f"oci:{layout}:foreign")
    buildah(tmp_path, "manifest", "create", "both")
    for tag, architecture in ("foreign", "mips64le"), ("os", ARCHITECTURE):
        buildah(tmp_path, "manifest", "add", f"--arch={architecture}", "both", f"oci:{layout}:{tag}")
    buildah(tmp_path, "manifest", "push", "--quiet", "--all", "both", f"oci:{tmp_path}/index:both")

    image = push(registry, tmp_path / "index", "--all", tag="both")
    assert imported(host, image, tmp_path) == unpacked(layout, tmp_path)


def assert_like_umoci(host, registry, scratch, layers):
    image = push_image(registry, "os", layers)
    skopeo_copy(registry, f"docker://{image}", f"oci:{scratch}/layout:os")
    tree = imported(host, image, scratch)
    assert tree == unpacked(scratch / "layout", scratch)
    return tree


def test_paths_through_symlinks_end_up_where_umoci_puts_them(host, registry, tmp_path):
    tree = assert_like_umoci(host, registry, tmp_path, [layer(each) for each in (
        {**BASE, "usr/lib/up": Symlink("../../../../usr/share"), "usr/absolute": Symlink("/usr/lib"),
         "usr/replaced": Symlink("lib/private"), "usr/share/opaque/old": "old"},
        {"lib/below-lower": "1", "lib/private/below-lower": "2", "lib/new": Directory(0o750),
         "lib/up/through-two": "3", "usr/absolute/through-absolute": "4", "home/core/dangling": "5",
         "usr/own": Symlink("lib"), "usr/own/below-own": "6", "usr/to-own": Hardlink("usr/own/below-own"),
         "usr/to-lower": Hardlink("lib/old/a"), "usr/to-diverted": Hardlink("usr/lib/below-lower"),
         "lib/old/.wh.b": "", "lib/up/opaque/.wh..wh..opq": "", "lib/up/opaque/new": "7",
         "usr/replaced": Directory(), "usr/replaced/.wh..wh..opq": "", "usr/replaced/.wh.empty": ""},
    )])
    assert {"usr/lib/below-lower", "usr/share/through-two", "var/home/core/dangling", "usr/lib/below-own",
            "usr/lib/private/empty"} <= set(tree)


@pytest.fixture
def commit(tmp_path):
    """The repository that has BASE as the commit "os"."""
    repo, root = tmp_path / "repo", tmp_path / "root"
    fill(root)
    (root / "etc").rename(root / "usr/etc")
    run("ostree", f"--repo={repo}", "init", "--mode=bare")
    run("ostree", f"--repo={repo}", "commit", "--fsync=no", "--branch=os", f"--tree=dir={root}")
    return repo


@pytest.mark.parametrize("form", FORMS)
def test_an_encapsulated_commit_comes_out_as_it_went_in(host, registry, tmp_path, commit, form):
    layers = encapsulate(commit, "os", ["usr/bin", "usr/lib/private"], form)
    labels = {"ostree.bootable": "true", "ostree.final-diffid": layers[-1].diff_id}
    tree = imported(host, push_image(registry, "os", layers, labels=labels), tmp_path)

    run("ostree", f"--repo={commit}", "checkout", "os", tmp_path / "original")
    assert tree == describe(tmp_path / "original")
    assert tree["usr/bin/ping"][-1] == {"security.capability": NET_RAW}
    assert not list((tmp_path / "imported/sysroot").iterdir())


def test_a_derived_layer_may_write_to_and_link_to_the_commits_objects(host, registry, commit):
    objects = {entry.path: f"{REPOSITORY}/{entry.object}" for entry in list_commit(commit, "os")}
    derived = {objects["./usr/bin/tool"]: File("newer", 0o755),
               "usr/bin/tool": Hardlink(objects["./usr/bin/tool"]),
               "usr/bin/ping6": Hardlink(objects["./usr/bin/ping"]),
               "etc/.wh.dropped": "", "etc/added": "added"}
    layers = [*encapsulate(commit, "os", ["usr/bin"], "inline"), layer(derived)]
    root = host.apply(osImageURL=push_image(registry, "os", layers))

    assert [(root / "usr/bin" / name).read_text() for name in ("tool", "alias")] == ["newer", "tool"]
    assert os.getxattr(root / "usr/bin/ping6", "security.capability") == NET_RAW
    assert (root / "etc/added").exists() and not (root / "etc/dropped").exists()


def test_an_update_of_an_encapsulated_image_fetches_only_the_changed_chunks(host, registry, commit, tmp_path):
    old = encapsulate(commit, "os", ["usr/bin", "usr/share"], "inline")
    host.apply(osImageURL=push_image(registry, "os", old))
    (tmp_path / "root/usr/bin/su").write_text("patched")
    run("ostree", f"--repo={commit}", "commit", "--fsync=no", "--branch=os", f"--tree=dir={tmp_path}/root")
    new = encapsulate(commit, "os", ["usr/bin", "usr/share"], "inline")
    assert (host.apply(osImageURL=push_image(registry, "os", new)) / "usr/bin/su").read_text() == "patched"

    pulled = [path.rpartition("/")[2] for method, path in registry.requests() if method == "GET"]
    assert [pulled.count(each.digest) for each in (*old, *new)] == [1] * 6 and new[2] == old[2]


def test_labels_by_debians_reference_policy(host, registry, commit, monkeypatch):
    # libostree 2022.7 leaks while it labels.
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")
    layers = [*encapsulate(commit, "os", ["usr/bin"], "inline"), layer(reference_policy())]
    # Only staged, because deploying would run the image's semodule.
    staged = host.stage(osImageURL=push_image(registry, "os", layers))

    xattrs = {entry.path: entry.xattrs for entry in list_commit(host.sysroot.path / "ostree/repo", staged)}
    types = {path: re.findall(rb":object_r:(\w+)", each) for path, each in xattrs.items()}
    assert all(len(each) == 1 for each in types.values())
    assert [types[f"./usr/{path}"][0] for path in ("bin", "bin/ping", "bin/su", "lib/modules/1.0.0")] == [
        b"bin_t", b"ping_exec_t", b"su_exec_t", b"modules_object_t"]
    assert NET_RAW in xattrs["./usr/bin/ping"]
