"""One update that is repeated from the same start, and interrupted at another system call each time."""

import errno
import fcntl
import os
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from beds.agent import Agent, Result, snapshot
from beds.intercept import KILL, PROCEED, Interceptor
from beds.process import run
from beds.sysroot import Sysroot

T = TypeVar("T")
View = dict[str, object]

STATE_DIR = "lib/mcagent"
GRUB_ENVIRONMENT = "boot/grub2/grubenv"
FS_IOC_SETFLAGS = 0x40086602
# A full disk still lets a program remove, rename and flush what it has.
NEEDS_ROOM = re.compile(r"open|creat|.?write|mkdir|(sym)?link|fallocate|copy_file|sendfile|.?setxattr")


@contextmanager
def fast_directory(fallback: Path) -> Iterator[Path]:
    """In memory if that will do, since most of a trial's time would go into flushing."""
    memory = os.statvfs("/dev/shm")
    usable = not memory.f_flag & (os.ST_NOEXEC | os.ST_RDONLY) and memory.f_bavail * memory.f_frsize > 1 << 28
    directory = Path(tempfile.mkdtemp(prefix="mcagent-", dir="/dev/shm" if usable else fallback))
    try:
        yield directory
    finally:
        for each in directory.glob("*/*"):
            release(each)
        shutil.rmtree(directory)


def release(root: Path) -> None:
    """Like sysroot.unprotect(), with no process and no walk."""
    for deployment in root.glob("ostree/deploy/*/deploy/*"):
        fd = os.open(deployment, os.O_RDONLY)
        with suppress(OSError):
            fcntl.ioctl(fd, FS_IOC_SETFLAGS, struct.pack("l", 0))
        os.close(fd)


def spread(items: Sequence[T], count: int) -> list[T]:
    """`count` of them at even distances."""
    assert len(items) >= count
    return [items[(2 * step + 1) * len(items) // (2 * count)] for step in range(count)]


@dataclass(frozen=True)
class Fault:
    verdict: int
    lasting: bool = False
    """Whether the later calls fail too."""

    def repeats_at(self, call: str) -> bool:
        return self.lasting and (self.verdict != errno.ENOSPC or bool(NEEDS_ROOM.match(call)))


FAULTS = {"kill": Fault(KILL), "ENOSPC": Fault(errno.ENOSPC), "EIO": Fault(errno.EIO),
          "full-disk": Fault(errno.ENOSPC, lasting=True), "dead-disk": Fault(errno.EIO, lasting=True)}


class NotReached(Exception):
    """This run made fewer such calls than the traced one."""


def kind_of(call: str) -> tuple[str, bool]:
    """A slow pull stores its progress more often. Counting by kind keeps that from shifting other calls."""
    return call.partition(" ")[0], STATE_DIR in call


class Bench:
    """A tree at `root`, or `sysroot`, which can be put back as it was."""

    def __init__(self, interceptor: Interceptor, root: Path, sysroot: Sysroot | None = None) -> None:
        self.agent = Agent(root)
        self.sysroot = sysroot
        self._interceptor = interceptor
        self._var = sysroot.var if sysroot else root / "var"

    def save(self, name: str) -> None:
        self._copy(self.agent.root, self.agent.root.with_name(name))

    def restore(self, name: str) -> None:
        self._copy(self.agent.root.with_name(name), self.agent.root)

    @staticmethod
    def _copy(source: Path, destination: Path) -> None:
        if destination.exists():
            release(destination)
            shutil.rmtree(destination)
        run("cp", "-a", source, destination)

    def view(self) -> View:
        """All that a boot would show a workload."""
        found: View = dict(snapshot(self.sysroot.default if self.sysroot else self.agent.root))
        if self.sysroot:
            found |= {f"var/{path}": value for path, value in snapshot(self._var).items()}
            found |= {"kernel arguments": self.sysroot.kernel_arguments, "kernel": self._boot_files()}
        return {path: value for path, value in found.items()
                if not path.startswith(f"var/{STATE_DIR}") and path != "etc/.pwd.lock"}

    def _boot_files(self) -> list[str]:
        entries = [dict(line.split(" ", 1) for line in path.read_text().splitlines())
                   for path in self.agent.root.glob("boot/loader/entries/*.conf")]
        default = max(entries, key=lambda entry: int(entry["version"]))
        return [(self.agent.root / "boot" / default[key].removeprefix("/boot").lstrip("/")).read_text()
                for key in ("linux", "initrd")]

    def records(self) -> View:
        """What later updates, the way back and `status` rely on."""
        state = self._var / STATE_DIR
        found: View = {name: (state / name).read_bytes()
                       for name in ("journal", "verified.json", "previous.json") if (state / name).exists()}
        found["mode of the state directory"] = oct(state.stat().st_mode)
        if self.sysroot:
            origin = self.sysroot.default.with_name(self.sysroot.default.name + ".origin")
            found["pinned"] = "pinned=true" in origin.read_text()
            found["counting boots"] = "boot_counter" in (self.agent.root / GRUB_ENVIRONMENT).read_text()
        return found

    def trace(self, *args: str | Path) -> list[str]:
        """Runs the agent undisturbed, and returns its calls."""
        calls: list[str] = []

        def note(call: str) -> int:
            calls.append(call)
            return PROCEED

        result = self._interceptor.run(self.agent.command(*args), note)
        assert result.returncode in (0, 1), result.output
        return calls

    def interrupt(self, calls: Sequence[str], point: int, fault: Fault, *args: str | Path) -> Result:
        """Runs the agent, with `fault` at the call that was `calls[point]` in its trace."""
        wanted = kind_of(calls[point])
        ahead = sum(kind_of(call) == wanted for call in calls[:point])

        def judge(call: str) -> int:
            nonlocal ahead
            if ahead < 0:
                return fault.verdict if fault.repeats_at(call) else PROCEED
            ahead -= kind_of(call) == wanted
            return fault.verdict if ahead < 0 else PROCEED

        result = self._interceptor.run(self.agent.command(*args), judge)
        if ahead >= 0:
            raise NotReached
        return result


def differences(found: View, wanted: View) -> list[str]:
    return sorted(path for path in {*found, *wanted} if found.get(path) != wanted.get(path))
