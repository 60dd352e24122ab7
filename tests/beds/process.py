"""Running programs, and waiting for what they do."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

CHECKOUT = Path(__file__).resolve().parents[2]
UPSTREAM = Path(os.environ.get("MCAGENT_UPSTREAM") or CHECKOUT.parent / "shared/upstream")
POLL_SECONDS = 0.05
STOP_SECONDS = 30
PR_SET_PDEATHSIG = 1


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(POLL_SECONDS)
    return value


def run(*command: str | Path) -> str:
    """Returns the output of a command that must succeed."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


class Daemon:
    """A program in the background that writes to `log`, and dies with this process at the latest."""

    def __init__(self, command: Sequence[str | Path], log: Path, env: dict[str, str] | None = None) -> None:
        prctl = ctypes.CDLL(None).prctl
        self.name = Path(command[0]).name
        self.log_path = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT,
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL)))

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for(self, condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
        """Like wait_for(), but gives up once the program has ended, and shows its log."""
        def checked() -> T | None:
            status = self.process.poll()
            value = condition()
            if not value and status is not None:
                raise RuntimeError(f"{self.name} exited with {status} before {what}:\n{self.log()}")
            return value

        try:
            return wait_for(checked, what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; {self.name} said:\n{self.log()[-8000:]}") from None

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(STOP_SECONDS)
        finally:
            self.process.kill()
            self.process.wait()
