"""Each module builds the last commit from scratch, in a container that sees nothing else of this checkout."""

from collections.abc import Callable
from pathlib import Path

import pytest

from beds.container import Container, base
from beds.process import CHECKOUT, run

# What a build needs is in the cached base; ./run installs the rest itself.
TOOLS = [*(CHECKOUT / "build-aux/build-packages").read_text().split(), "ccache", "clang", "git", "xz-utils"]


@pytest.fixture(scope="module")
def exchange(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("exchange")
    run("git", "init", "--quiet", "--bare", "--initial-branch=main", path / "mcagent.git")
    run("git", "-C", CHECKOUT, "push", "--quiet", path / "mcagent.git", "HEAD:refs/heads/main")
    return path


@pytest.fixture(scope="module")
def builder(tmp_path_factory: pytest.TempPathFactory, exchange: Path) -> Callable[..., Container]:
    """Makes a container of a Debian release, with a clone in /srv/mcagent."""
    def make(suite: str, *packages: str) -> Container:
        container = Container([base(suite, [*TOOLS, *packages])], tmp_path_factory.mktemp(suite), exchange)
        container.run("git clone --quiet file:///exchange/mcagent.git /srv/mcagent")
        return container

    return make
