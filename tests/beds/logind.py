"""The real logind on a bus of its own, shut off from the machine's /run, devices and network."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from beds.parts import missing, need
from beds.process import Daemon

LOGIND = "/lib/systemd/systemd-logind"
BUS = """<busconfig>
  <listen>unix:path={socket}</listen>
  <policy context="default">
    <allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>"""
CONFINE = """set -e
mount -t tmpfs none /dev
mount -t tmpfs none /var/lib
mount --bind "$1" /run
exec "$2"
"""


class Logind:
    """Entering the context starts only the bus. `env` leads a program to it."""

    def __init__(self, directory: Path) -> None:
        for program in "dbus-daemon", "systemd-inhibit", "busctl", "unshare", LOGIND:
            need(program)
        if subprocess.run(["unshare", "-mn", "true"], capture_output=True).returncode != 0:
            missing("logind needs mount and network namespaces")
        self._directory = directory
        self._socket = directory / "bus"
        self._daemons: list[Daemon] = []
        self.env = {"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self._socket}"}

    def __enter__(self) -> "Logind":
        (self._directory / "run/systemd").mkdir(parents=True)
        config = self._directory / "bus.conf"
        config.write_text(BUS.format(socket=self._socket))
        self._daemons.append(self._spawn("bus", "dbus-daemon", "--nofork", f"--config-file={config}"))
        self._daemons[0].wait_for(self._socket.exists, "its socket")
        return self

    def __exit__(self, *_: object) -> None:
        while self._daemons:
            self._daemons.pop().stop()

    def _spawn(self, name: str, *command: str | Path) -> Daemon:
        env = {**os.environ, **self.env, "SYSTEMD_LOG_TARGET": "console"}
        return Daemon(command, self._directory / f"{name}.log", env)

    def _list(self) -> str:
        return subprocess.run(["busctl", "call", "org.freedesktop.login1", "/org/freedesktop/login1",
                               "org.freedesktop.login1.Manager", "ListInhibitors"],
                              env={**os.environ, **self.env}, capture_output=True, text=True).stdout

    def start(self) -> None:
        self._daemons.append(self._spawn("logind", "unshare", "-mn", "sh", "-c", CONFINE, "sh",
                                         self._directory / "run", LOGIND))
        self._daemons[-1].wait_for(self._list, "its name on the bus")

    @contextmanager
    def lock(self, who: str, why: str = "busy", what: str = "shutdown",
             mode: str = "block") -> Iterator[None]:
        holder = self._spawn(who, "systemd-inhibit", f"--who={who}", f"--why={why}", f"--what={what}",
                             f"--mode={mode}", "sleep", "infinity")
        try:
            holder.wait_for(lambda: f'"{who}"' in self._list(), "the lock")
            yield
        finally:
            holder.stop()
