"""A guest whose power can be cut at a chosen system call, with every write that was not flushed lost."""

import base64
import os
import re
import shutil
from pathlib import Path

from beds.guest import BOOT_SECONDS, Guest
from beds.guest_images import pack
from beds.images import Layer, layer
from beds.intercept import Interceptor
from beds.parts import need
from beds.process import Daemon

SECTOR = 512
SPARE_BYTES = 1 << 20


def instruments_layer(interceptor: Interceptor, scratch: Path) -> Layer:
    """What the image of a MortalGuest needs: the traps, and the witness that starts like a workload."""
    shutil.copytree(Path(__file__).with_name("power-files"), scratch, symlinks=True)
    shutil.copy(interceptor.program, scratch / "usr/libexec")
    return layer(pack(scratch))


def trap_sector(unit: str = "", *patterns: str) -> bytes:
    return "\n".join((unit, *patterns)).encode().ljust(SECTOR, b"\n")


class MortalGuest(Guest):
    """nbdkit plays the disk's volatile cache: it passes a write on to `image` only when the guest flushes."""

    def __init__(self, directory: Path, image: Path) -> None:
        need("nbdkit")
        self.image = image
        self.spare_offset = image.stat().st_size
        """From here on, the disk lies outside the file system."""
        os.truncate(image, self.spare_offset + SPARE_BYTES)
        self._socket = directory / "nbd"
        self._earlier_console = ""
        self._powered = False
        # The option overrides the cache mode of other guests, in which QEMU ignores flushes.
        super().__init__(directory, Path(f"nbd:unix:{self._socket},cache.no-flush=off"))

    def __enter__(self) -> "MortalGuest":
        self.power_on()
        return self

    def __exit__(self, *_: object) -> None:
        if self._powered:
            self.cut_power()

    def power_on(self) -> None:
        ready = self._directory / "nbd.pid"
        for stale in self._socket, ready, self._directory / "shell":
            stale.unlink(missing_ok=True)
        # The filter fua only spares this machine's own disk the flushes.
        self._cache = Daemon(["nbdkit", "--foreground", "--unix", self._socket, "--pidfile", ready,
                              "--filter=cache", "--filter=fua", "file", self.image, "cache=writeback",
                              "cache-min-block-size=4096", "fuamode=discard"], self._directory / "nbd.log",
                             {**os.environ, "TMPDIR": str(self._directory)})
        self._cache.wait_for(ready.exists, "it listened")
        super().__enter__()
        self._powered = True

    def cut_power(self) -> None:
        for daemon in self._cache, self._qemu:
            daemon.process.kill()
        for daemon in self._cache, self._qemu:
            daemon.process.wait()
        self._shell.close()
        self._replies = b""
        self._earlier_console = self.console() + "\n[power cut]\n"
        self._powered = False

    def console(self) -> str:
        return self._earlier_console + (super().console() if self._powered else "")

    def journal(self) -> str:
        return super().journal() if self._powered else "The power is off."

    def set_trap(self, unit: str = "", *patterns: str) -> None:
        """For the commands that `unit` starts from now on. power-files/usr/libexec/trap has the details."""
        offset, data = self.spare_offset + SPARE_BYTES - SECTOR, trap_sector(unit, *patterns)
        if self._powered:
            self.run(f"base64 -d <<<{base64.b64encode(data).decode()} |"
                     f"dd of=/dev/vda seek={offset // SECTOR} iflag=fullblock oflag=direct conv=fsync")
            return
        with self.image.open("r+b") as image:
            image.seek(offset)
            image.write(data)

    def wait_for_line(self, pattern: str, what: str) -> str:
        """The first group of the first match on the console since the power came on."""
        return self._qemu.wait_for(lambda: re.search(pattern, self._qemu.log()), what, BOOT_SECONDS)[1]

    def wait_for_trap(self) -> str:
        return self.wait_for_line(r"TRAPPED (.*?)\r?\n", "the trap sprang")

    def found_phase(self) -> str:
        """The phase that was on the disk when the power came on."""
        return self.wait_for_line(r'FOUND "phase": ?"(\w+)" END', "the boot found a phase")

    def witnessed(self) -> list[dict[str, str]]:
        """For each start of the workloads, what they saw."""
        return [dict(word.split(":", 1) for word in line.split())
                for line in re.findall(r"WORKLOAD (.*?) END", self.console())]
