"""pytest's way into the Kubernetes bed."""

import os
from typing import Iterator

import pytest

from .kube import Cluster, MissingProgram


@pytest.fixture(name="cluster", scope="session")
def cluster_fixture(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """One API server for many tests, so each test gives its objects names of their own."""
    try:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    except MissingProgram as missing:
        if os.environ.get("CI") == "true":
            pytest.fail(str(missing))
        pytest.skip(str(missing))
    with cluster:
        yield cluster
