"""A QEMU guest that GRUB boots from an ostree sysroot, with a root shell that outlives its reboots."""

import base64
import itertools
import os
import re
import select
import socket
from pathlib import Path

from beds.process import Daemon, run

# Generous, for emulation on a busy machine. No passing test waits that long.
BOOT_SECONDS = 420
BOOT_BANNER = "GRUB starts the default entry"

GRUB_MODULES = "biosdisk ext2 linux linux16 serial echo syslinuxcfg normal boot test loadenv configfile"
GRUB_CONFIG = f"""
serial
terminal_output serial
echo {BOOT_BANNER}
set root=(hd0)
syslinux_source -s -r (hd0)/ -c (hd0)/ (hd0)/boot/loader/syslinux.cfg
set timeout=0
set prefix=(hd0)/boot/grub2
source $prefix/custom.cfg
"""


def accelerator() -> str:
    """/dev/kvm can exist and still hang the guest, where the processor has no virtualisation."""
    capable = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    return "kvm" if capable and os.access("/dev/kvm", os.R_OK | os.W_OK) else "tcg"


def make_boot_loader(directory: Path) -> Path:
    """GRUB in the shape of a kernel, so that the disk needs neither partitions nor a loop device."""
    config, core, loader = (directory / name for name in ("grub.cfg", "core.img", "grub.lnx"))
    config.write_text(GRUB_CONFIG)
    run("grub-mkstandalone", "--format=i386-pc", "--locales=", "--fonts=", "--themes=", f"--output={core}",
        f"--install-modules={GRUB_MODULES}", f"--modules={GRUB_MODULES}", f"boot/grub/grub.cfg={config}")
    loader.write_bytes(Path("/usr/lib/grub/i386-pc/lnxboot.img").read_bytes() + core.read_bytes())
    return loader


class Guest:
    """Runs from entering the context until leaving it, which pulls the plug."""

    def __init__(self, directory: Path, disk: Path) -> None:
        self._directory = directory
        self._disk = disk
        self._ids = itertools.count()
        self._replies = b""
        self.may_panic = False

    def __enter__(self) -> "Guest":
        address = self._directory / "shell"
        with socket.create_server(str(address), family=socket.AF_UNIX) as server:
            self._qemu = Daemon([
                "qemu-system-x86_64", "-nodefaults", "-display", "none", "-serial", "stdio",
                "-accel", accelerator(), "-m", "1024", "-kernel", make_boot_loader(self._directory),
                "-drive", f"file={self._disk},format=raw,if=virtio,cache=unsafe",
                "-netdev", "user,id=net,ipv6=off", "-device", "virtio-net-pci,netdev=net,romfile=",
                "-chardev", f"socket,id=shell,path={address}",
                "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=shell,name=shell",
                "-device", "virtio-rng-pci",
            ], self._directory / "console.log")
            self._qemu.wait_for(lambda: select.select([server], [], [], 0)[0], "it connected the shell")
            self._shell = server.accept()[0]
        return self

    def __exit__(self, *_: object) -> None:
        self._qemu.stop()
        self._shell.close()

    def console(self) -> str:
        return self._qemu.log()

    @property
    def boots(self) -> int:
        """Counted by the boot loader, so that even a boot that leaves no trace on disk shows."""
        return self.console().count(BOOT_BANNER)

    def journal(self) -> str:
        """What helps to explain a failure, from every boot."""
        try:
            return self.run("journalctl --no-pager -n 300 -u 'mcagent*' -u 'ostree*'\n"
                            "journalctl --no-pager -n 50 -p warning")
        except (OSError, RuntimeError) as error:
            return f"The guest does not answer: {error}"

    def send(self, script: str) -> int:
        """For a script that the shell may not outlive. Returns the number of the request."""
        request = next(self._ids)
        self._shell.sendall(f"{request} {base64.b64encode(script.encode()).decode()}\n".encode())
        return request

    def run(self, script: str) -> str:
        """Returns the output, less the last line's end, of a bash script that must succeed.

        While the guest boots, this waits for it. A script sent while it shuts down may get lost.
        """
        request = self.send(script)
        reply = self._qemu.wait_for(lambda: self._reply(request), f"the guest ran {script!r}", BOOT_SECONDS)
        output = base64.b64decode(reply[2]).decode(errors="replace").removesuffix("\n")
        assert reply[1] == b"0", f"{script}: exit status {reply[1].decode()}:\n{output}"
        return output

    def _reply(self, request: int) -> re.Match[bytes] | None:
        if not self.may_panic and "Kernel panic" in self.console():
            raise RuntimeError(f"the guest's kernel panicked:\n{self.console()[:4000]}")
        while select.select([self._shell], [], [], 0)[0] and (data := self._shell.recv(1 << 20)):
            self._replies += data
        return re.search(rb"^%d (\d+) (\S*)\n" % request, self._replies, re.MULTILINE)
