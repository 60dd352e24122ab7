"""What a guest boots: Debian streams, the agent as `make install` leaves it, and a disk."""

import io
import shutil
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from beds.agent import write_files
from beds.images import STREAM_LABEL, File, Layer, Stream, extension_tree, layer, os_tree, push_image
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

EXTENSIONS = ("greeter", "tracer")
ENABLED_UNITS = ("test-shell.service", "crio.service")
# Of no use to a test, and seconds of each emulated boot.
MASKED_UNITS = ("getty.target", "timers.target", "e2scrub_reap.service", "ldconfig.service",
                "systemd-hwdb-update.service", "systemd-journal-catalog-update.service",
                "dev-hugepages.mount", "dev-mqueue.mount", "sys-kernel-debug.mount",
                "sys-kernel-tracing.mount", "sys-kernel-config.mount", "sys-fs-fuse-connections.mount",
                "modprobe@.service", "kmod-static-nodes.service", "systemd-pstore.service",
                "systemd-binfmt.service")


@dataclass(frozen=True)
class Debian:
    """One release, as layers of an OS image and of its extensions image."""
    base: Layer
    realtime_kernel: Layer


def build_debians() -> dict[str, Debian]:
    """By version. They take minutes to build, and are then cached."""
    def build(suite: str) -> Debian:
        paths = run(CHECKOUT / "build-aux/make-guest-base", suite).splitlines()
        return Debian(*(layer(Path(path)) for path in paths))

    with ThreadPoolExecutor() as pool:
        return dict(zip(SUITES, pool.map(build, SUITES.values())))


def pack(directory: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.add(directory, ".")
    return buffer.getvalue()


def services_layer(scratch: Path) -> Layer:
    """The test's own services, all enabled."""
    shutil.copytree(Path(__file__).with_name("guest-files"), scratch)
    run("systemctl", f"--root={scratch}", "enable", *ENABLED_UNITS)
    run("systemctl", f"--root={scratch}", "mask", *MASKED_UNITS)
    # systemctl cannot enable a unit of the layer below.
    (scratch / "etc/systemd/system/multi-user.target.wants/systemd-networkd.service").symlink_to(
        "/usr/lib/systemd/system/systemd-networkd.service")
    return layer(pack(scratch))


def install_agent(kind: str, scratch: Path) -> Path:
    """What `make install` leaves, for an "image" or as a "local" install."""
    scratch.mkdir()
    run(CHECKOUT / "build-aux/install-for-guest", kind, scratch)
    return scratch


def agent_layer(scratch: Path) -> Layer:
    run("systemctl", f"--root={install_agent('image', scratch)}", "enable", "mcagent.service")
    return layer(pack(scratch))


def extensions_layer(version: str) -> Layer:
    trees = extension_tree("kernel-realtime", version, {}, os_id="debian")
    for name in EXTENSIONS:
        program = File(f"#!/bin/sh\necho {name} for Debian {version}\n", 0o755)
        trees |= extension_tree(name, version, {f"usr/bin/{name}": program}, os_id="debian")
    return layer(trees)


class Images:
    """The streams debian-12 and debian-13 in `registry`. Each offers EXTENSIONS and the realtime kernel."""

    def __init__(self, registry: Registry, scratch: Path) -> None:
        self.registry = registry
        self._debians = build_debians()
        self._services = services_layer(scratch / "services")
        self.agent = agent_layer(scratch / "agent")
        self._extensions = {
            version: self._push(version, "extensions", [debian.realtime_kernel, extensions_layer(version)])
            for version, debian in self._debians.items()}

    def stream(self, version: str, *more: Layer) -> Stream:
        """With `more` layers on top of an OS that does not contain the agent."""
        image = self._push(version, "os", [self._debians[version].base, self._services, *more])
        return Stream(f"debian-{version}", image, self._extensions[version])

    def _push(self, version: str, repository: str, layers: list[Layer]) -> str:
        name = f"debian-{version}"
        image = push_image(self.registry, f"{name}/{repository}", layers, labels={STREAM_LABEL: name})
        return image.replace(self.registry.host, REGISTRY_NAME)


def point_at_registry(sysroot: Sysroot, host: str) -> None:
    table = f'[[registry]]\nprefix = "{REGISTRY_NAME}"\nlocation = "{host}"\ninsecure = true\n'
    write_files(sysroot.etc, {"containers/registries.conf": table})


def make_guest_sysroot(path: Path) -> Sysroot:
    """A sysroot for the agent to move onto a Debian stream. ostree keeps a syslinux.cfg in it for GRUB."""
    sysroot = Sysroot(path)
    sysroot.ostree("config", "set", "sysroot.bootloader", "syslinux")
    # With no timeout, GRUB would load the first entry and make no menu to fall back in.
    write_files(path, {"boot/loader.0/syslinux.cfg": "TIMEOUT 1\n"})
    (path / "boot/loader").symlink_to("loader.0")
    (path / "boot/syslinux").mkdir()
    (path / "boot/syslinux/syslinux.cfg").symlink_to("../loader/syslinux.cfg")
    write_files(path, {"boot/grub2/custom.cfg": (CHECKOUT / "units/grub-fallback.cfg").read_text()})
    run("grub-editenv", path / "boot/grub2/grubenv", "create")
    sysroot.deploy(os_tree("0"), GUEST_ARGUMENTS)
    (sysroot.var / "log/journal").mkdir(parents=True)
    return sysroot


@dataclass(frozen=True)
class Disk:
    path: Path
    etc: Path
    """Where the default deployment's /etc is on it."""

    def copy(self, path: Path) -> "Disk":
        run("cp", "--reflink=auto", "--sparse=always", self.path, path)
        return Disk(path, self.etc)

    def add_to_etc(self, name: str, data: bytes) -> None:
        """Makes a new file in an existing directory, before the first boot."""
        path = self.etc / name
        with tempfile.NamedTemporaryFile() as source, tempfile.NamedTemporaryFile("w") as commands:
            source.write(data)
            source.flush()
            print(f"cd {path.parent}\nwrite {source.name} {path.name}", file=commands, flush=True)
            # Its exit status says nothing about the commands.
            assert "Allocated inode" in run("debugfs", "-w", "-f", commands.name, self.path)


def make_disk(sysroot: Sysroot, path: Path) -> Disk:
    sysroot.ostree("config", "unset", "core.fsync")
    run("mke2fs", "-q", "-t", "ext4", "-d", sysroot.path, path, DISK_SIZE)
    return Disk(path, "/" / sysroot.etc.relative_to(sysroot.path.resolve()))
