"""A fresh Debian under systemd-nspawn. What it writes goes to an overlay, and its base is cached."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from beds.parts import need
from beds.process import CHECKOUT, run

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "mcagent"
BUILD_SECONDS = 3600
BOOT_SECONDS = 600

# systemd-nspawn gets a /run of its own to leave things in.
ENTER = """\
mount -t tmpfs tmpfs /run
mount -t overlay overlay -o "lowerdir=$1,upperdir=$2/upper,workdir=$2/work" "$2/root"
root=$2/root
shift 2
exec systemd-nspawn --quiet --directory="$root" --register=no --keep-unit \
    --link-journal=no --timezone=off "$@"
"""


def base(suite: str, packages: Sequence[str]) -> Path:
    """The tree of a Debian with apt and `packages`."""
    need("mmdebstrap")
    names = ",".join(sorted({"apt", "ca-certificates", *packages}))
    tree = CACHE / f"container-{suite}-{hashlib.sha256(names.encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with tree.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            partial = tree.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            run(CHECKOUT / "build-aux/bootstrap-debian", suite, partial, f"--include={names}")
            # From here on, packages bring their manuals.
            (partial / "etc/dpkg/dpkg.cfg.d/99mmdebstrap").write_text("force-unsafe-io\n")
            partial.rename(tree)
    return tree


class Container:
    """Starts from `layers`, the top one first, and sees `exchange` at /exchange. It writes to `written`."""

    def __init__(self, layers: Sequence[Path], directory: Path, exchange: Path) -> None:
        need("systemd-nspawn")
        self._layers = ":".join(map(str, layers))
        self._directory = directory
        self._exchange = exchange
        self.written = directory / "upper"
        for name in "upper", "work", "root":
            (directory / name).mkdir(parents=True, exist_ok=True)

    def _spawn(self, *args: str, timeout: int) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            ["unshare", "--mount", "sh", "-ec", ENTER, "-", self._layers, self._directory,
             f"--bind={self._exchange}:/exchange", *args], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, text=True, errors="replace", timeout=timeout)

    def run(self, script: str) -> str:
        """Returns the output of a script that must succeed. It has this machine's network, for apt."""
        compiled = CACHE / "container-ccache"
        compiled.mkdir(exist_ok=True)
        proxies = [f"--setenv={name}" for name in ("http_proxy", "https_proxy") if name in os.environ]
        done = self._spawn("--as-pid2", "--console=pipe", "--bind-ro=/etc/hosts", *proxies,
                           f"--bind={compiled}:/var/cache/ccache", "--setenv=CCACHE_DIR=/var/cache/ccache",
                           "bash", "-euo", "pipefail", "-c", f"PATH=/usr/lib/ccache:$PATH\n{script}",
                           timeout=BUILD_SECONDS)
        assert done.returncode == 0, done.stdout[-20000:]
        return done.stdout

    def boot(self, script: str) -> str:
        """The same once systemd has booted, with no network. The output has each command, after a +."""
        log = self.written / "var/tmp/script.log"
        unit = self.written / "etc/systemd/system/script.service"
        for path in log, unit:
            path.parent.mkdir(parents=True, exist_ok=True)
        log.with_suffix(".sh").write_text(script)
        command = shlex.join(["/bin/bash", "-euxo", "pipefail", "/var/tmp/script.sh"])
        unit.write_text("[Unit]\nWants=multi-user.target\nAfter=multi-user.target\n"
                        "SuccessAction=exit\nFailureAction=exit\n"
                        "[Service]\nType=oneshot\nUser=root\nWorkingDirectory=~\n"
                        f"StandardOutput=truncate:/var/tmp/script.log\nExecStart={command}\n")
        done = self._spawn("--boot", "--private-network", "--console=read-only", "--",
                           "systemd.unit=script.service", timeout=BOOT_SECONDS)
        output = log.read_text(errors="replace") if log.exists() else ""
        assert done.returncode == 0, done.stdout[-4000:] + output[-20000:]
        return output
