"""Holding the agent still after a system call, so that a test can act at exactly that instant."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from beds.agent import Agent, Result, check_sanitizers, environment
from beds.parts import need


def apply_stepwise(agent: Agent, source: Path, calls: str, act: Callable[[str], None]) -> Result:
    """Applies `source`. After each of the system `calls`, the agent waits while `act` gets strace's line."""
    need("strace")
    env = environment()
    env["ASAN_OPTIONS"] += ":detect_leaks=0"  # LeakSanitizer cannot run under a tracer.
    command = ["strace", "-e", f"trace={calls}", "-e", f"inject={calls}:signal=STOP",
               *agent.command("--once", "--apply", "--json", "--from", source)]
    lines: list[str] = []

    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(command, env=env, stdout=output, stderr=subprocess.PIPE, text=True) as tracer:
            assert tracer.stderr is not None
            for line in tracer.stderr:
                lines.append(line)
                if "stopped by SIGSTOP" not in line:
                    continue
                traced = int(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text())
                try:
                    act(next(each for each in reversed(lines) if re.match(r"\w+\(", each)))
                except BaseException:
                    os.kill(traced, signal.SIGKILL)
                    raise
                os.kill(traced, signal.SIGCONT)
        output.seek(0)
        check_sanitizers("".join(lines))
        return Result(tracer.returncode, output.read(), "".join(lines))
