"""Fixtures that every suite shares."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from beds.agent import Agent, make_tree
from beds.kube_fixtures import cluster_fixture, host_fixture, openshift_fixture  # noqa: F401
from beds.parts import need
from beds.process import UPSTREAM
from beds.registry import Registry
from beds.sysroot import Sysroot, make_sysroot, remove


def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Servers take too long to start for ./run test quick."""
    for item in items:
        if {"cluster", "registry"} & set(item.fixturenames):
            item.add_marker("slow")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Leaves the numbers for ./run, which adds up several runs."""
    is_xdist_worker = hasattr(terminalreporter.config, "workerinput")
    if (tally := os.environ.get("MCAGENT_TALLY")) and not is_xdist_worker:
        passed, failed, errors = ({report.nodeid for report in terminalreporter.stats.get(outcome, [])}
                                  for outcome in ("passed", "failed", "error"))
        with open(tally, "a") as file:
            print(len(passed - errors), len(failed | errors), file=file)


@pytest.fixture(scope="session", autouse=True)
def usual_umask() -> None:
    os.umask(0o022)


@pytest.fixture(scope="session")
def upstream() -> Path:
    """The directory of upstream's own test data, which is not part of this repository."""
    if not UPSTREAM.is_dir():
        pytest.skip(f"upstream's test data is not at {UPSTREAM}; set MCAGENT_UPSTREAM")
    return UPSTREAM


@pytest.fixture
def tree(tmp_path: Path) -> Path:
    return make_tree(tmp_path / "tree")


@pytest.fixture
def agent(tree: Path) -> Agent:
    """The agent on `tree`. For a sysroot, use Agent(sysroot.path)."""
    return Agent(tree)


@pytest.fixture
def manifests(tmp_path: Path) -> Path:
    """An empty directory outside the tree, for --from."""
    path = tmp_path / "manifests"
    path.mkdir()
    return path


@pytest.fixture
def registry(tmp_path: Path) -> Iterator[Registry]:
    need("docker-registry")
    with Registry(tmp_path / "registry") as running:
        yield running


@pytest.fixture
def sysroot(tmp_path: Path, registry: Registry) -> Iterator[Sysroot]:
    need("ostree")
    try:
        yield make_sysroot(tmp_path / "sysroot", registry.host)
    finally:
        remove(tmp_path / "sysroot")
