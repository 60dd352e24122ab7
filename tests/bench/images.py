"""Importing and deploying Debian 12, as the guests boot it, and then the image that follows it."""

import gzip
import hashlib
import random
import tarfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from beds.agent import Agent, machine_config, snapshot, write_manifests
from beds.guest_images import build_debians
from beds.images import Layer, layer, push_image
from beds.process import run
from beds.registry import Registry
from beds.sysroot import STATEROOT, Sysroot, make_sysroot, unprotect
from bench.harness import Tree, WrongResult, check_tree, peak_megabytes, race, seconds, settle
from bench.table import Figure, Row

ROUNDS = 3
MEBIBYTE = 1 << 20
LARGE_FILE_MIB = 1024

# With the capability, ostree would freeze the file system.
DEPLOY = "setpriv", "--bounding-set=-sys_admin", "ostree", "admin", "deploy", f"--os={STATEROOT}"
# skopeo keeps a cache in /var/lib.
PEERS = f"""
mount -t tmpfs tmpfs /var/lib
cd "$2"
skopeo --insecure-policy copy --quiet --src-tls-verify=false "docker://$1" oci:layout:os
umoci unpack --image layout:os bundle
mv bundle/rootfs/etc bundle/rootfs/usr/etc
ostree --repo=sysroot/ostree/repo commit --branch=os --consume --tree=dir=bundle/rootfs
{" ".join(DEPLOY)} --sysroot=sysroot os
"""


class Image:
    """Two layers: the OS, and a small one that holds `release`."""

    def __init__(self, registry: Registry, directory: Path, base: Layer, release: str) -> None:
        self.release = release
        self.top = layer({"usr/share/release": release})
        self.reference = push_image(registry, "os", [base, self.top], tag=release)
        self.config = write_manifests(directory / f"{release}.yaml",
                                      machine_config("50-os", osImageURL=self.reference))

    def command(self, sysroot: Sysroot) -> list[str]:
        return Agent(sysroot.path).command("--once", "--apply", "--from", self.config)

    def check(self, sysroot: Sysroot, usr: Tree) -> None:
        release = "-rw-r--r--", 0, 0, self.release.encode()
        check_tree(sysroot.default / "usr", {**usr, "share/release": release})
        if not snapshot(sysroot.default / "usr/etc").items() <= snapshot(sysroot.etc).items():
            raise WrongResult(f"{sysroot.etc} lacks some of the image's defaults")


@contextmanager
def durable_sysroot(scratch: Path, registry: Registry) -> Iterator[Sysroot]:
    sysroot = make_sysroot(scratch / "sysroot", registry.host)
    sysroot.ostree("config", "unset", "core.fsync")
    settle(scratch)
    try:
        yield sysroot
    finally:
        unprotect(sysroot.path)


def extract_usr(base: Layer, directory: Path) -> Tree:
    """What tar makes of the layer, which is neither contestant's word."""
    directory.mkdir()
    (directory / "layer").write_bytes(base.blob)
    run("tar", "-C", directory, "--numeric-owner", "-xpf", directory / "layer")
    return snapshot(directory / "usr")


def layers_fetched(registry: Registry, since: int, layers: Sequence[Layer]) -> list[Layer]:
    paths = [path for _, path in registry.requests()[since:]]
    return [each for each in layers for path in paths if path.endswith(each.digest)]


def large_piece() -> bytes:
    """A sixteenth noise, so that the blob too is larger than the memory allowed."""
    return random.Random(0).randbytes(MEBIBYTE // 16).ljust(MEBIBYTE, b"\0")


def large_layer() -> Layer:
    info = tarfile.TarInfo("usr/share/large")
    info.size = LARGE_FILE_MIB * MEBIBYTE
    piece = large_piece()
    header, end = info.tobuf(), bytes(2 * tarfile.BLOCKSIZE)
    digest = hashlib.sha256(header)
    for _ in range(LARGE_FILE_MIB):
        digest.update(piece)
    digest.update(end)
    return Layer(gzip.compress(header) + gzip.compress(piece) * LARGE_FILE_MIB + gzip.compress(end),
                 f"sha256:{digest.hexdigest()}")


def measure_large(disk: Path, registry: Registry, base: Layer, usr: Tree) -> Figure:
    reference = push_image(registry, "os", [base, large_layer()], tag="large")
    config = write_manifests(disk / "large.yaml", machine_config("50-os", osImageURL=reference))

    def contestant(scratch: Path) -> float:
        with durable_sysroot(scratch, registry) as sysroot:
            peak = peak_megabytes(*Agent(sysroot.path).command("--once", "--apply", "--from", config))
            large = sysroot.default / "usr/share/large"
            with large.open("rb") as stream:
                if Counter(iter(lambda: stream.read(MEBIBYTE), b"")) != {large_piece(): LARGE_FILE_MIB}:
                    raise WrongResult(f"{large} is not what the layer holds")
            large.unlink()
            check_tree(sysroot.default / "usr", usr)
        return peak

    return race(disk, contestant, rounds=1, unit="MB")[0]


def rows(disk: Path) -> Iterator[Row]:
    base = build_debians()["12"].base
    usr = extract_usr(base, disk / "reference")
    next_times: list[float] = []
    deploy_times: list[float] = []

    with Registry(disk / "registry") as registry:
        first, following = (Image(registry, disk, base, release) for release in ("first", "next"))

        def ours(scratch: Path) -> float:
            with durable_sysroot(scratch, registry) as sysroot:
                taken = seconds(*first.command(sysroot))
                first.check(sysroot, usr)

                since = len(registry.requests())
                settle(scratch)
                next_times.append(seconds(*following.command(sysroot)))
                following.check(sysroot, usr)
                if layers_fetched(registry, since, [base, first.top, following.top]) != [following.top]:
                    raise WrongResult("the next image fetched more than its changed layer")
            return taken

        def peers(scratch: Path) -> float:
            with durable_sysroot(scratch, registry) as sysroot:
                taken = seconds("unshare", "--mount", "sh", "-ec", PEERS, "sh", first.reference, scratch)
                first.check(sysroot, usr)

                settle(scratch)
                deploy_times.append(seconds(*DEPLOY, f"--sysroot={sysroot.path}", "os"))
                first.check(sysroot, usr)
            return taken

        imported, chain = race(disk, ours, peers, rounds=ROUNDS)
        yield Row(f"Import and deploy Debian 12 ({len(base.blob) / 1e6:.0f} MB of gzip)", imported,
                  "`skopeo copy`, `umoci unpack`, `ostree commit`, `ostree admin deploy`", chain, 0.5)
        yield Row("The next image, of which only one small layer is fetched", Figure(next_times),
                  "the first import", imported, 0.2)
        yield Row("The same", Figure(next_times), "`ostree admin deploy` of a commit that is there already",
                  Figure(deploy_times))
        yield Row("Peak memory for Debian 12 and a layer of 1 GiB", measure_large(disk, registry, base, usr),
                  at_most=64)
