"""pytest's way into the Kubernetes bed."""

import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from beds.agent import Agent
from beds.kube import Cluster, Controller, MissingProgram
from beds.kube_host import Host


@pytest.fixture(name="cluster", scope="module")
def cluster_fixture(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """One API server for the tests of a module, so each test gives its objects names of their own."""
    try:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    except MissingProgram as missing:
        if os.environ.get("CI") == "true":
            pytest.fail(str(missing))
        pytest.skip(str(missing))
    with cluster:
        yield cluster


@pytest.fixture(name="openshift", scope="module")
def openshift_fixture(cluster: Cluster, upstream: Path) -> Cluster:
    """The same server, with all of upstream's CRDs from now on. Skips without upstream's data."""
    cluster.define(*(yaml.load(path.read_text(), yaml.CSafeLoader)
                     for path in sorted(upstream.glob("crds/*.yaml"))))
    return cluster


@pytest.fixture(name="host")
def host_fixture(cluster: Cluster, agent: Agent) -> Iterator[Host]:
    """A new Node with no annotations, whose controller answers every request."""
    name = f"node-{secrets.token_hex(4)}"
    cluster.create_node(name)
    with Controller(cluster, name) as controller:
        yield Host(cluster, controller, agent)
