"""Extensions and kernel types, resolved from the target stream's extensions image."""

import platform

import pytest

from beds.agent import file
from beds.images import extension_tree, layer, os_tree, push_image, push_stream, push_tiny_stream
from beds.os_host import OsHost, version_of

FILES = [file("/etc/motd", "must not be written\n")]


@pytest.fixture
def host(sysroot, manifests):
    return OsHost(sysroot, manifests)


def kernels(root):
    return sorted(path.name for path in (root / "usr/lib/modules").iterdir())


def push_offering(registry, trees):
    """The stream lab: Tiny Linux 1, which offers usbguard besides `trees`."""
    return push_stream(registry, "lab", [layer(os_tree("1"))], {**extension_tree("usbguard", "1"), **trees})


def test_they_survive_a_stream_switch_and_go_when_dropped(host, registry):
    old, new = (push_tiny_stream(registry, version, ["usbguard", "ipsec", "kernel-realtime"])
                for version in "12")
    for version, stream in ("1", old), ("2", new):
        root = host.apply(**stream.spec, extensions=["usbguard"], kernelType="realtime")
        assert f"usbguard for tiny {version}" in (root / "usr/bin/usbguard").read_text()
        assert not (root / "usr/bin/ipsec").exists()
        assert kernels(root) == [f"{version}.0.0-realtime"]

    registry.stop()
    root = host.apply(**new.spec)
    assert version_of(root) == "2"
    assert not (root / "usr/bin/usbguard").exists()
    assert kernels(root) == ["2.0.0"]


def test_they_are_added_to_and_taken_from_an_os_that_came_from_no_image(host, registry):
    extensions_image = push_tiny_stream(registry, "0", ["usbguard"]).extensions_image
    for _ in range(2):
        root = host.apply(baseOSExtensionsContainerImage=extensions_image, extensions=["usbguard"])
        assert (root / "usr/bin/usbguard").exists()
        root = host.apply()
        assert version_of(root) == "0" and not (root / "usr/bin/usbguard").exists()


def test_a_new_deployment_of_the_same_commit_needs_no_registry(host, registry):
    push_tiny_stream(registry, "1", ["usbguard"])
    config = {"osImageURL": f"{registry.host}/tiny-1/os:latest", "extensions": ["usbguard"],
              "baseOSExtensionsContainerImage": f"{registry.host}/tiny-1/extensions:latest"}
    first = host.apply(**config)
    registry.stop()
    second = host.apply(**config, kernelArguments=["quiet"])
    assert second != first and second.stem == first.stem


def test_the_extensions_image_is_left_alone_while_nothing_is_wanted(host, registry):
    host.apply(**push_tiny_stream(registry, "1", ["usbguard"]).spec)
    assert not [path for method, path in registry.requests() if method == "GET" and "/extensions/" in path]


@pytest.mark.parametrize("trees, wanted, code, reason", [
    ({}, "ipsec", "ExtensionUnavailable", "does not hold it"),
    (extension_tree("ipsec", "2"), "ipsec", "ExtensionMismatch", "VERSION_ID=2"),
    (extension_tree("ipsec", "1", os_id="other"), "ipsec", "ExtensionMismatch", "ID=other"),
    ({"extensions/ipsec/usr/bin/ipsec": "x"}, "ipsec", "ExtensionMismatch", "extension-release.ipsec"),
    (extension_tree("ipsec", "1", {"usr/lib/os-release": "ID=x"}), "ipsec", "ExtensionMismatch", "replace"),
    (extension_tree("kernel-realtime", "1"), "kernel-realtime", "ExtensionUnavailable", "does not hold it"),
])
def test_refuses_an_extension_and_says_what_the_stream_offers(host, registry, trees, wanted, code, reason):
    message = host.refuse(code, **push_offering(registry, trees).spec, extensions=[wanted], files=FILES)
    assert reason in message and "stream lab" in message and "offers usbguard;" in message


@pytest.mark.parametrize("trees, code, reason", [
    ({}, "KernelTypeUnavailable", "does not hold it"),
    (extension_tree("kernel-realtime", "1", {}), "KernelTypeUnavailable", "vmlinuz"),
    (extension_tree("kernel-realtime", "2"), "KernelTypeMismatch", "VERSION_ID=2"),
])
def test_refuses_a_kernel_type_and_says_what_the_stream_offers(host, registry, trees, code, reason):
    message = host.refuse(code, **push_offering(registry, trees).spec, kernelType="realtime", files=FILES)
    assert reason in message and "stream lab" in message and "offers default;" in message


def test_64k_pages_are_for_aarch64_alone(host, registry):
    config = {**push_tiny_stream(registry, "1", ["kernel-64k-pages"]).spec, "kernelType": "64k-pages"}
    if platform.machine() == "aarch64":
        assert kernels(host.apply(**config)) == ["1.0.0-64k-pages"]
    else:
        assert "aarch64" in host.refuse("KernelTypeMismatch", **config)


def test_refuses_an_extension_that_would_replace_a_link_of_the_os(host, registry):
    stream = push_offering(registry, extension_tree("tool", "1", {"usr/local/bin/tool": "x"}))
    assert "/usr/local" in host.refuse("ExtensionMismatch", **stream.spec, extensions=["tool"])


@pytest.mark.parametrize("files, kernel_type, warning", [
    (["1.0.0/extra/zfs.ko"], "default", "modprobe will not find them"),
    (["1.0.0/extra/zfs.ko", "1.0.0/modules.dep.bin"], "default", None),
    (["1.0.0/extra/zfs.ko", "1.0.0/modules.dep.bin"], "realtime", "none for the kernel 1.0.0-realtime"),
])
def test_warns_of_kernel_modules_that_would_not_load(host, registry, manifests, files, kernel_type, warning):
    trees = extension_tree("zfs", "1", {f"usr/lib/modules/{name}": "x" for name in files})
    stream = push_offering(registry, trees | extension_tree("kernel-realtime", "1"))
    planned = host.plan(**stream.spec, extensions=["zfs"], kernelType=kernel_type)
    for result in planned, host.agent.apply(manifests):
        said = "".join(each for each in result.json["warnings"] if "extension zfs of stream lab" in each)
        assert (warning in said) if warning else (said == "")


def test_lists_every_problem(host, registry):
    stream = push_offering(registry, extension_tree("ipsec", "2"))
    host.refuse("ExtensionMismatch", "ExtensionUnavailable", "KernelTypeUnavailable", **stream.spec,
                extensions=["ipsec", "usbguard", "wasm"], kernelType="realtime", files=FILES)


def test_nothing_is_available_without_an_extensions_image(host, registry):
    message = host.refuse("ExtensionUnavailable", "KernelTypeUnavailable", extensions=["usbguard"],
                          kernelType="realtime", osImageURL=push_tiny_stream(registry, "1").image)
    assert "no extensions image" in message


def test_refuses_an_extensions_image_for_another_architecture(host, registry):
    foreign = push_image(registry, "foreign", [layer(extension_tree("usbguard", "0"))], architecture="mips")
    message = host.refuse("ExtensionMismatch", "KernelTypeMismatch", extensions=["usbguard"],
                          kernelType="realtime", baseOSExtensionsContainerImage=foreign)
    assert "mips" in message
