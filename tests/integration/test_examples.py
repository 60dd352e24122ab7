"""Each manifest in examples/ does what its first lines say. test_manual.py has the time servers."""

import pytest

from beds.agent import Agent
from beds.images import extension_tree, layer, os_tree, push_stream
from beds.process import CHECKOUT

EXAMPLES = CHECKOUT / "examples"


def test_the_keys_are_written_where_sshd_is_told_to_look(agent, tree, manifests):
    assert agent.apply(EXAMPLES / "50-keys.yaml").json["warnings"] == []
    keys = (tree / "etc/ssh/sshd_config.d/50-mcagent.conf").read_text().split()[-1]
    assert "admin@example.com" in (tree / "root" / keys).read_text()

    (manifests / "a.yaml").write_text((EXAMPLES / "50-keys.yaml").read_text().replace("admin@", "other@"))
    change = agent.apply(manifests).json
    assert change["changes"] and change["disruption"] == []


def test_the_sysctl_costs_a_restart_and_no_reboot(agent, tree):
    assert agent.apply(EXAMPLES / "50-sysctl.yaml").json["disruption"] == ["Restart"]
    assert (tree / "etc/sysctl.d/50-map-count.conf").read_text() == "vm.max_map_count=262144\n"


@pytest.fixture
def streams(registry):
    """examples/streams.yaml, with images that exist."""
    text = (EXAMPLES / "streams.yaml").read_text()
    for version in "12", "13":
        extensions = {**extension_tree("usbguard", version), **extension_tree("kernel-realtime", version)}
        spec = push_stream(registry, f"debian-{version}", [layer(os_tree(version))], extensions).spec
        text = text.replace(f"registry.example.com/os/debian:{version}", spec["osImageURL"])
        text = text.replace(f"registry.example.com/os/debian-extensions:{version}",
                            spec["baseOSExtensionsContainerImage"])
    return text


def test_a_host_switches_streams_and_then_joins_the_realtime_pool(sysroot, manifests, streams):
    def kernel_after(*args):
        assert Agent(sysroot.path).apply(manifests, *args).json["state"] == "Done"
        assert (sysroot.default / "usr/bin/usbguard").exists() and "psi=1" in sysroot.kernel_arguments
        return [path.name for path in (sysroot.default / "usr/lib/modules").iterdir()]

    (manifests / "streams.yaml").write_text(streams.replace("    name: debian-13", "    name: debian-12"))
    assert kernel_after() == ["12.0.0"]
    (manifests / "streams.yaml").write_text(streams)
    (manifests / "realtime.yaml").symlink_to(EXAMPLES / "realtime-pool.yaml")
    assert kernel_after() == ["13.0.0"]
    assert kernel_after("--pool", "realtime") == ["13.0.0-realtime"]
    assert "isolcpus=2,3" in sysroot.kernel_arguments
