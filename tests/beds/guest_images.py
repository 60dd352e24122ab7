"""What a guest boots: Debian streams that hold the agent as `make install` leaves it, and a disk."""

import io
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from beds.agent import write_files
from beds.images import Layer, Stream, Tree, layer, os_tree, push_stream
from beds.process import CHECKOUT, run
from beds.registry import Registry
from beds.sysroot import KERNEL_ARGUMENTS, Sysroot

SUITES = {"12": "bookworm", "13": "trixie"}
# Host and guest reach the registry at different addresses. Each maps this name in its registries.conf.
REGISTRY_NAME = "registry.test"
DISK_SIZE = "3G"
# With norandmaps, QEMU need not translate the libraries anew for each process.
GUEST_ARGUMENTS = (*KERNEL_ARGUMENTS, "console=ttyS0", "quiet", "panic=1", "norandmaps", "mitigations=off",
                   "cryptomgr.notests")

ENABLED_UNITS = ("mcagent.service", "test-shell.service", "crio.service")
# Of no use to a test, and seconds of each emulated boot.
MASKED_UNITS = ("getty.target", "timers.target", "e2scrub_reap.service", "ldconfig.service",
                "systemd-hwdb-update.service", "systemd-journal-catalog-update.service",
                "dev-hugepages.mount", "dev-mqueue.mount", "sys-kernel-debug.mount",
                "sys-kernel-tracing.mount", "sys-kernel-config.mount", "sys-fs-fuse-connections.mount",
                "modprobe@.service", "kmod-static-nodes.service", "systemd-pstore.service",
                "systemd-binfmt.service")


def base_layers() -> dict[str, Layer]:
    """By Debian version. They take minutes to build, and are then cached."""
    def build(suite: str) -> Layer:
        return layer(Path(run(CHECKOUT / "build-aux/make-guest-base", suite).strip()))

    with ThreadPoolExecutor() as pool:
        return dict(zip(SUITES, pool.map(build, SUITES.values())))


def agent_layer(scratch: Path) -> Layer:
    """The agent and the test's own services, all enabled."""
    shutil.copytree(Path(__file__).with_name("guest-files"), scratch)
    run(CHECKOUT / "build-aux/install-for-guest", scratch)
    run("systemctl", f"--root={scratch}", "enable", *ENABLED_UNITS)
    run("systemctl", f"--root={scratch}", "mask", *MASKED_UNITS)
    # systemctl cannot enable a unit of the layer below.
    (scratch / "etc/systemd/system/multi-user.target.wants/systemd-networkd.service").symlink_to(
        "/usr/lib/systemd/system/systemd-networkd.service")
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.add(scratch, ".")
    return layer(buffer.getvalue())


def push_debian_stream(registry: Registry, version: str, layers: list[Layer], extensions: Tree) -> Stream:
    stream = push_stream(registry, f"debian-{version}", layers, extensions)
    return Stream(stream.name, stream.image.replace(registry.host, REGISTRY_NAME),
                  stream.extensions_image.replace(registry.host, REGISTRY_NAME))


def point_at_registry(sysroot: Sysroot, host: str) -> None:
    table = f'[[registry]]\nprefix = "{REGISTRY_NAME}"\nlocation = "{host}"\ninsecure = true\n'
    write_files(sysroot.etc, {"containers/registries.conf": table})


def make_guest_sysroot(path: Path) -> Sysroot:
    """A sysroot for the agent to move onto a Debian stream. ostree keeps a syslinux.cfg in it for GRUB."""
    sysroot = Sysroot(path)
    sysroot.ostree("config", "set", "sysroot.bootloader", "syslinux")
    write_files(path, {"boot/loader.0/syslinux.cfg": ""})
    (path / "boot/loader").symlink_to("loader.0")
    (path / "boot/syslinux").mkdir()
    (path / "boot/syslinux/syslinux.cfg").symlink_to("../loader/syslinux.cfg")
    sysroot.deploy(os_tree("0"), GUEST_ARGUMENTS)
    (sysroot.var / "log/journal").mkdir(parents=True)
    return sysroot


def make_disk(sysroot: Sysroot, disk: Path) -> Path:
    sysroot.ostree("config", "unset", "core.fsync")
    run("mke2fs", "-q", "-t", "ext4", "-d", sysroot.path, disk, DISK_SIZE)
    return disk
