"""Two major releases of a tiny Enterprise Linux, with repositories made by rpmbuild and createrepo_c."""

import functools
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from beds.images import STREAM_LABEL, Entry, Stream, layer, os_tree, push_image
from beds.parts import need
from beds.process import run
from beds.registry import Registry
from beds.rpm_ostree_stand_in import DATABASE

REPOSITORY = "usr/share/rpm-ostree/extensions"
KERNEL = ("kernel", "kernel-core", "kernel-modules", "kernel-modules-core", "kernel-modules-extra")
REALTIME = ("kernel-rt-core", "kernel-rt-modules", "kernel-rt-modules-extra")
COMMON = ("usbguard", "sysstat", "NetworkManager-libreswan", "libreswan", "krb5-workstation", *REALTIME)
OFFERED = {"9": (*COMMON, "kernel-rt-kvm", "openvswitch3.5-ipsec"), "10": COMMON}


def _spec(major: str) -> str:
    """Each package needs its own release's libraries, and holds usr/bin/NAME or the kernel."""
    head = (f"Name: extensions\nVersion: 1\nRelease: 1.el{major}\nSummary: s\nLicense: CC0\n"
            "%description\n")
    install = "%install\n"
    for name in OFFERED[major]:
        kernel = [f"/usr/lib/modules/{major}.0.0-realtime/{each}" for each in ("vmlinuz", "initramfs.img")]
        paths = kernel if name == "kernel-rt-core" else [f"/usr/bin/{name}"]
        head += (f"%package -n {name}\nSummary: s\nAutoReqProv: no\nRequires: platform(el{major})\n"
                 f"%description -n {name}\n%files -n {name}\n" + "".join(f"{path}\n" for path in paths))
        for path in paths:
            install += (f"mkdir -p %{{buildroot}}{Path(path).parent}\n"
                        f"echo {name} for {major} >%{{buildroot}}{path}\n")
    return head + install


@functools.cache
def repository(major: str, architecture: str | None = None) -> Mapping[str, bytes]:
    """Its files, by their paths in an extensions image."""
    need("rpmbuild")
    need("createrepo_c")
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        (top / "extensions.spec").write_text(_spec(major))
        macros = {"_topdir": top, "_tmppath": top, "_dbpath": top / "db", "__os_install_post": "%{nil}"}
        run("rpmbuild", "-bb", "--nodeps", *(["--target", architecture] if architecture else []),
            *(f"--define={macro} {value}" for macro, value in macros.items()), top / "extensions.spec")
        run("createrepo_c", "--no-database", "--general-compress-type=gz", top / "RPMS")
        return {f"{REPOSITORY}/{path.relative_to(top / 'RPMS')}": path.read_bytes()
                for path in (top / "RPMS").rglob("*") if path.is_file()}


def el_tree(major: str) -> dict[str, Entry]:
    database = {name: {"provides": [name], "directories": []} for name in KERNEL}
    database["kernel-core"]["directories"] = [f"usr/lib/modules/{major}.0.0"]
    database["glibc"] = {"provides": [f"platform(el{major})"], "directories": []}
    return {**os_tree(major), DATABASE: json.dumps(database), "usr/bin/rpm-ostree": "not the one that runs\n",
            "usr/lib/os-release": f"ID=rhel\nVERSION_ID={major}\nPLATFORM_ID=platform:el{major}\n"}


def push_extensions(registry: Registry, files: Mapping[str, Entry]) -> str:
    return push_image(registry, "extensions", [layer(files)])


def push_el_stream(registry: Registry, major: str, labelled: bool = True) -> Stream:
    """The stream rhel-MAJOR."""
    labels = {"containers.bootc": "1", **({STREAM_LABEL: f"rhel-{major}"} if labelled else {})}
    return Stream(f"rhel-{major}",
                  push_image(registry, f"rhel-{major}/os", [layer(el_tree(major))], labels=labels),
                  push_extensions(registry, repository(major)))
