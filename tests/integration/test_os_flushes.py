"""A pull seldom flushes the disk that it shares with the workloads, and still keeps its finished layers."""

import math
import random

import pytest

from beds.agent import environment, machine_config, write_manifests
from beds.images import Layer, layer, make_tar, os_tree, push_image
from beds.intercept import PROCEED, interceptor_fixture  # noqa: F401
from beds.os_host import OsHost, version_of
from beds.process import Daemon
from beds.registry import digest_of
from beds.relay import Relay

pytestmark = pytest.mark.slow

MIB = 1 << 20
MAX_UNFLUSHED_BYTES = 64 * MIB


@pytest.fixture
def host(sysroot, manifests):
    return OsHost(sysroot, manifests)


def small_layers(count):
    return [layer({f"usr/share/part-{number}": f"{number}\n"}) for number in range(count)]


def apply_command(host, manifests, image, *args):
    source = write_manifests(manifests / "os.yaml", machine_config("50-os", osImageURL=image))
    return host.agent.command("--once", "--apply", "--from", source, *args)


def trace(interceptor, command):
    calls = []
    result = interceptor.run(command, lambda call: calls.append(call) or PROCEED)
    assert result.returncode == 0, result.output
    return calls


def count_flushes(calls):
    """Those of the repository's transactions."""
    return sum(call.startswith("syncfs ") and "/ostree/repo/" in call for call in calls)


def test_an_image_of_many_small_layers_takes_one_flush_and_its_finalisation_one(host, registry, manifests,
                                                                                interceptor):
    host.sysroot.ostree("config", "unset", "core.fsync")
    image = push_image(registry, "os", [layer(os_tree("1")), *small_layers(10)])

    calls = trace(interceptor, apply_command(host, manifests, image))
    staged = next(index for index, call in enumerate(calls) if "/mcagent-staged" in call)
    assert count_flushes(calls[:staged]) == 1
    assert count_flushes(calls[staged:]) == 1
    assert len(host.cached_layers()) == 11


def test_a_finalisation_first_removes_what_an_interrupted_one_has_left(host, registry):
    image = push_image(registry, "os", [layer(os_tree("1"))])
    commit = host.stage(osImageURL=image)
    half_made = host.sysroot.default.with_name(f"{commit}.0")
    (half_made / "usr").mkdir(parents=True)

    assert host.apply(osImageURL=image) == half_made and version_of(half_made) == "1"


def test_the_layers_before_one_that_is_missing_are_kept(host, registry):
    *finished, lost = layer(os_tree("1")), *small_layers(3)
    image = push_image(registry, "os", [*finished, lost])
    registry.blob_path(lost.digest).unlink()

    host.refuse("ImagePullFailed", osImageURL=image)
    assert host.cached_layers() == {each.digest for each in finished}
    host.sysroot.ostree("fsck")


def test_the_layers_of_an_image_that_is_refused_are_kept(host, registry):
    layers = [layer({name: entry for name, entry in os_tree("1").items() if "initramfs" not in name})]
    host.refuse("ImageNotBootable", osImageURL=push_image(registry, "os", layers))
    assert host.cached_layers() == {layers[0].digest}


def test_a_kill_loses_only_the_layers_since_the_last_flush(host, registry, manifests, tmp_path):
    tar = make_tar({"usr/share/big": bytes(MAX_UNFLUSHED_BYTES)})
    big = Layer(tar, digest_of(tar))
    last = layer({**os_tree("1"), "usr/share/more": random.Random(0).randbytes(3 * MIB)})
    with Relay(registry.port) as relay:
        host.sysroot.allow_http(relay.host)
        image = push_image(registry, "os", [big, last]).replace(registry.host, relay.host)
        relay.allow(len(tar) + MIB)
        apply = Daemon(apply_command(host, manifests, image), tmp_path / "log", environment())
        apply.wait_for(host.cached_layers, "it flushed")
        apply.process.kill()
        apply.process.wait()
        assert host.cached_layers() == {big.digest}

        relay.allow(math.inf)
        assert version_of(host.apply(osImageURL=image)) == "1"
    host.sysroot.ostree("fsck")
