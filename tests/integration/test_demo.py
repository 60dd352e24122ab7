"""The demo checks its own outcomes. This runs it, and then the commands that it leaves to the reader."""

import subprocess
import sys

import pytest

from beds.agent import environment
from beds.parts import need
from beds.process import CHECKOUT
from beds.sysroot import remove

# A reader types more slowly than the registry starts.
AWAIT_REGISTRY = """\
trap 'kill $! 2>/dev/null || :' EXIT
until grep -q 'listening on' registry/log; do kill -0 $!; done"""


@pytest.fixture
def example(tmp_path):
    need("docker-registry")
    need("ostree")
    yield tmp_path / "demo"
    remove(tmp_path / "demo")


def output_of(*command):
    done = subprocess.run(command, env=environment(), stdin=subprocess.DEVNULL, capture_output=True,
                          text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_demo_can_be_continued_by_hand_and_run_again(example):
    demo = sys.executable, CHECKOUT / "tests/demo.py", example
    advice = output_of(*demo).partition("== Go on by hand")[2]
    commands = [line for line in advice.splitlines() if line.startswith("  ")]
    script = "\n".join(commands).replace("&\n", f"&\n{AWAIT_REGISTRY}\n")
    (example / "registry/log").write_text("")

    output_of("bash", "-ec", script)
    assert any("loglevel=7" in entry.read_text() for entry in example.glob("host/boot/loader/entries/*"))

    assert "Degraded" in output_of(*demo)
