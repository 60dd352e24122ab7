"""Runs each case of the GLib test programs that `make check` put beside the binary under test."""

import re
import subprocess
from pathlib import Path

import pytest

from beds.agent import binary, check_sanitizers, environment

SOURCES = Path(__file__).parent
PROGRAMS = binary().parent / "tests/unit"


def run(program, *args):
    env = {**environment(), "G_TEST_SRCDIR": str(SOURCES), "G_TEST_BUILDDIR": str(PROGRAMS)}
    done = subprocess.run([PROGRAMS / program, *args], env=env, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace", timeout=300)
    assert done.returncode == 0, done.stdout
    check_sanitizers(done.stdout)
    return done.stdout


def cases():
    for source in sorted(SOURCES.glob("test-*.c")):
        # Newer releases of GLib print the list as TAP comments.
        paths = re.findall(r"^(?:# )?(/.*)", run(source.stem, "-l"), re.MULTILINE)
        assert paths, f"{source.stem} has no cases"
        yield from (pytest.param(source.stem, path, id=source.stem + path) for path in paths)


@pytest.mark.parametrize("program, path", cases())
def test_case(program, path):
    verdict = re.search(rf"^ok \d+ {re.escape(path)}( # SKIP.*)?$", run(program, "-p", path), re.MULTILINE)
    assert verdict
    if verdict[1]:
        pytest.skip(verdict[1])
