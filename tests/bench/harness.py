"""Running contestants side by side, and checking what they leave."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from beds.agent import snapshot
from beds.process import run
from bench.table import Figure

T = TypeVar("T")

ROUNDS = 5
DISK_BYTES = 24 << 30

# Sets up in the empty directory that it is given, measures, checks its result, and returns the measurement.
Contestant = Callable[[Path], float]
Tree = Mapping[str, tuple[str, int, int, bytes]]


class WrongResult(Exception):
    """A contestant did not do the work, so its figure means nothing."""


@contextmanager
def journalled_disk(size: int = DISK_BYTES) -> Iterator[Path]:
    """A new ext4 on a loop device, in a sparse file under $TMPDIR or /var/tmp."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=os.environ.get("TMPDIR", "/var/tmp")) as name:
        image, disk = Path(name, "image"), Path(name, "disk")
        disk.mkdir()
        image.touch()
        os.truncate(image, size)
        # Lazy initialisation would write in the background of the first rounds.
        run("mkfs.ext4", "-q", "-O", "has_journal", "-E", "lazy_itable_init=0,lazy_journal_init=0", image)
        run("mount", "-o", "loop", image, disk)
        try:
            # With a second cache below it, each flush would wait for all that anybody has written.
            run("losetup", "--direct-io=on", run("findmnt", "--noheadings", "--output=SOURCE", disk).strip())
            yield disk
        finally:
            run("umount", "--recursive", disk)


def settle(path: Path) -> None:
    """Writes out what setting up left dirty, so that the measurement does not pay for it."""
    run("sync", "--file-system", path)


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The wall time of `work`, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def seconds(*command: str | Path) -> float:
    """The wall time of a command that must succeed."""
    return timed(lambda: run(*command))[0]


def peak_megabytes(*command: str | Path) -> float:
    """The largest resident set of a command or any child. A direct child of ours would start at our size."""
    with tempfile.NamedTemporaryFile("r") as report:
        subprocess.run(["time", "--format=%M", f"--output={report.name}", *command], check=True,
                       stdin=subprocess.DEVNULL, capture_output=True)
        return int(report.read()) * 1024 / 1e6


def race(disk: Path, *contestants: Contestant, rounds: int = ROUNDS, unit: str = "s") -> list[Figure]:
    """A figure for each contestant. They take turns, and another one goes first in each round."""
    samples: list[list[float]] = [[] for _ in contestants]
    for first in range(rounds):
        for turn in range(len(contestants)):
            index = (first + turn) % len(contestants)
            with tempfile.TemporaryDirectory(dir=disk) as scratch:
                Path(scratch).chmod(0o755)
                samples[index].append(contestants[index](Path(scratch)))
    return [Figure(each, unit) for each in samples]


def check_tree(root: Path, wanted: Tree) -> None:
    """Each path of `wanted`, a snapshot(), must have its type, mode, owner and contents under `root`. No
    other file may lie beside one."""
    found = snapshot(root)
    parents = {os.path.dirname(path) for path in wanted}
    for path, (mode, *_) in found.items():
        if path not in wanted and os.path.dirname(path) in parents and not mode.startswith("d"):
            raise WrongResult(f"{path} under {root} was not asked for")
    if wrong := [path for path in wanted if found.get(path) != wanted[path]]:
        raise WrongResult(f"{len(wrong)} of {len(wanted)} paths under {root} are wrong, such as {wrong[0]}: "
                          f"{found.get(wrong[0], 'absent')!s:.200}, not {wanted[wrong[0]]!s:.200}")
