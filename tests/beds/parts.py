"""What happens to a test whose real part is not on this machine."""

import os
import shutil
from typing import NoReturn

import pytest


def missing(what: str) -> NoReturn:
    """CI must have every real part; elsewhere the tests that need one are skipped."""
    if os.environ.get("CI") == "true":
        pytest.fail(what)
    pytest.skip(what)


def need(program: str) -> None:
    if shutil.which(program) is None:
        missing(f"{program} is not installed; ./run test installs it")
