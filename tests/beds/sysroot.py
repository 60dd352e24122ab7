"""A real ostree sysroot, set up by the ostree command as an installer would."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from beds.agent import write_files
from beds.images import Tree, make_tar, os_tree
from beds.process import run
from beds.registry import insecure_registries_conf

STATEROOT = "default"
KERNEL_ARGUMENTS = ("root=/dev/vda", "rw")


def unprotect(path: Path) -> None:
    """Lets the deployments below `path`, which ostree makes immutable, be deleted."""
    # chattr fails on every symlink, and on a file system without the flag.
    subprocess.run(["chattr", "-R", "-f", "-i", path], stderr=subprocess.DEVNULL)


def remove(path: Path) -> None:
    if path.exists():
        unprotect(path)
        shutil.rmtree(path)


class Sysroot:
    """Starts with no deployment."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.var = path / "ostree/deploy" / STATEROOT / "var"
        path.mkdir(parents=True)
        run("ostree", "admin", "init-fs", "--modern", path)
        self.ostree("config", "set", "core.fsync", "false")
        self.ostree("config", "set", "core.min-free-space-percent", "0")
        self.admin("os-init", STATEROOT)

    def ostree(self, *args: str) -> str:
        return run("ostree", f"--repo={self.path}/ostree/repo", *args)

    def admin(self, *args: str) -> str:
        # With the capability, ostree would freeze the file system that the tests run on.
        return run("setpriv", "--bounding-set=-sys_admin", "ostree", "admin", f"--sysroot={self.path}",
                   *args)

    def deploy(self, tree: Tree, kernel_arguments: Sequence[str] = KERNEL_ARGUMENTS) -> None:
        """Commits an image's tree and makes it the default deployment, without the agent."""
        moved = {re.sub(r"^etc\b", "usr/etc", path): entry for path, entry in tree.items()}
        with tempfile.NamedTemporaryFile(suffix=".tar") as tar:
            tar.write(make_tar(moved))
            tar.flush()
            self.ostree("commit", "--branch=installed", "--tar-autocreate-parents", f"--tree=tar={tar.name}")
        self.admin("deploy", f"--os={STATEROOT}", *(f"--karg-append={each}" for each in kernel_arguments),
                   "installed")

    def allow_http(self, registry_host: str) -> None:
        """As a local change to /etc, which ostree carries into later deployments."""
        write_files(self.etc, {"containers/registries.conf": insecure_registries_conf(registry_host)})

    def _boot_options(self) -> list[str]:
        """Of each boot loader entry, the default first."""
        entries = [dict(line.split(" ", 1) for line in path.read_text().splitlines())
                   for path in self.path.glob("boot/loader/entries/*.conf")]
        return [entry["options"] for entry in sorted(entries, key=lambda entry: -int(entry["version"]))]

    @property
    def deployments(self) -> list[Path]:
        """The root directories that the boot loader offers, the default first."""
        links = (re.findall(r"\bostree=/(\S+)", options)[0] for options in self._boot_options())
        return [(self.path / link).resolve() for link in links]

    @property
    def default(self) -> Path:
        return self.deployments[0]

    @property
    def etc(self) -> Path:
        return self.default / "etc"

    @property
    def kernel_arguments(self) -> str:
        """The default entry's command line, less ostree's own argument."""
        return re.sub(r"(^| )ostree=\S+", "", self._boot_options()[0]).strip()


def make_sysroot(path: Path, registry_host: str) -> Sysroot:
    """A sysroot on Tiny Linux 0, which may pull from `registry_host` over HTTP."""
    sysroot = Sysroot(path)
    sysroot.deploy(os_tree("0"))
    sysroot.allow_http(registry_host)
    for name in "home/core", "opt", "roothome", "usrlocal":
        (sysroot.var / name).mkdir(parents=True, exist_ok=True)
    shutil.chown(sysroot.var / "home/core", 1000, 1000)
    return sysroot
