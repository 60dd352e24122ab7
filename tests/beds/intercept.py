"""Runs a program so that the test decides the fate of each of its system calls that changes a disk."""

import functools
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import pytest

from beds.agent import RUN_SECONDS, Result, binary, check_sanitizers, environment
from beds.parts import need
from beds.process import run

PROCEED = 0
KILL = -1
KILLED = 128 + signal.SIGKILL

Judge = Callable[[str], int]
"""Takes "CALL PATH", and returns PROCEED, KILL or an errno value. The call waits meanwhile."""


@functools.cache
def sanitized() -> bool:
    return b"__asan_init" in binary().read_bytes()


def _scratch_file() -> TextIO:
    return open(os.memfd_create("scratch"), errors="replace")


def _answer(channel: socket.socket, judge: Judge) -> None:
    with channel.makefile(errors="replace") as calls, suppress(ConnectionError):
        for call in calls:
            channel.sendall(b"%d\n" % judge(call.removesuffix("\n")))


class Interceptor:
    def __init__(self, directory: Path) -> None:
        need("cc")
        self.program = directory / "intercept"
        run("cc", "-static", "-O1", "-o", self.program, Path(__file__).with_suffix(".c"))

    def _start(self, command: Sequence[str], channel: socket.socket, output: TextIO, log: TextIO) -> None:
        with channel, channel.dup() as second:
            fds = channel.fileno(), second.fileno()
            self._process = subprocess.Popen([str(self.program), *map(str, fds), *command], pass_fds=fds,
                                             env=environment(), stdin=subprocess.DEVNULL, stdout=output,
                                             stderr=log)

    def terminate(self) -> None:
        """Sends SIGTERM to the program that run() is running."""
        self._process.terminate()

    def run(self, command: Sequence[str], judge: Judge) -> Result:
        ours, theirs = socket.socketpair()
        ours.settimeout(RUN_SECONDS)
        with ours, _scratch_file() as output, _scratch_file() as log:
            self._start(command, theirs, output, log)
            try:
                _answer(ours, judge)
                self._process.wait(RUN_SECONDS)
            finally:
                self._process.kill()
                self._process.wait()
            output.seek(0)
            log.seek(0)
            result = Result(self._process.returncode, output.read(), log.read())
        check_sanitizers(result.stderr)
        return result


@pytest.fixture(name="interceptor", scope="session")
def interceptor_fixture(tmp_path_factory: pytest.TempPathFactory) -> Interceptor:
    return Interceptor(tmp_path_factory.mktemp("intercept"))
