"""One registry for all tests of a module, with two streams in it, and a tree that may pull from it."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from beds.agent import write_files
from beds.images import Stream
from beds.parts import need
from beds.registry import Registry, insecure_registries_conf
from beds.release import push_named_stream


@pytest.fixture(name="registry", scope="module")
def shared_registry(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Registry]:
    need("docker-registry")
    with Registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(autouse=True)
def reach_registry(tree: Path, registry: Registry) -> None:
    write_files(tree, {"etc/containers/registries.conf": insecure_registries_conf(registry.host)})


@pytest.fixture(name="nine", scope="module")
def nine_fixture(registry: Registry) -> Stream:
    return push_named_stream(registry, "rhel-9", "9", ["usbguard"])


@pytest.fixture(name="ten", scope="module")
def ten_fixture(registry: Registry) -> Stream:
    return push_named_stream(registry, "rhel-10", "10", ["usbguard", "sysstat", "kernel-realtime"])
