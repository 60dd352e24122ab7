"""Deployments: their kernel arguments, their /etc, and which of them stay."""

import pytest

from beds.agent import file, snapshot
from beds.images import layer, os_tree, push_image
from beds.os_host import OsHost, version_of


@pytest.fixture
def host(sysroot, manifests):
    return OsHost(sysroot, manifests)


@pytest.fixture
def release(registry):
    """Pushes a version of Tiny Linux whose /etc/chrony.conf names that version."""
    def push(version):
        tree = {**os_tree(version), "etc/chrony.conf": f"default {version}\n"}
        return push_image(registry, "os", [layer(tree)])

    return push


def pinned(host):
    return [version_of(root) for root in host.sysroot.deployments
            if "\npinned=true" in root.with_name(root.name + ".origin").read_text()]


def test_an_update_leaves_the_old_deployments_etc_as_it_was(host, release):
    old = host.apply(osImageURL=release("1"), files=[file("/etc/a", "1"), file("/etc/b", "1")])
    before = snapshot(old / "etc")
    new = host.apply(osImageURL=release("2"), files=[file("/etc/a", "2"), file("/etc/c", "2")])
    assert host.sysroot.deployments == [new, old]
    assert snapshot(old / "etc") == before
    assert {name: (new / "etc" / name).read_text() for name in "abc" if (new / "etc" / name).exists()} == {
        "a": "2", "c": "2"}


def test_an_admins_edit_is_carried_to_the_new_os(host, release):
    (host.apply(osImageURL=release("1")) / "etc/chrony.conf").write_text("mine\n")
    assert (host.apply(osImageURL=release("2")) / "etc/chrony.conf").read_text() == "mine\n"


def test_a_managed_file_that_equalled_the_old_default_survives_a_new_default(host, release):
    files = [file("/etc/chrony.conf", "default 1\n")]
    host.apply(osImageURL=release("1"), files=files)
    assert (host.apply(osImageURL=release("2"), files=files) / "etc/chrony.conf").read_text() == "default 1\n"


def test_a_dropped_file_gives_way_to_the_default_of_the_new_os(host, release):
    files = [file("/etc/chrony.conf", "managed\n")]
    host.apply(osImageURL=release("1"))
    host.apply(osImageURL=release("1"), files=files)
    host.apply(osImageURL=release("2"), files=files)
    assert (host.apply(osImageURL=release("2")) / "etc/chrony.conf").read_text() == "default 2\n"


@pytest.mark.parametrize("argument", ['bar="hello world"', 'bar="two  spaces"', "empty=", "a=b=c"])
def test_a_kernel_argument_comes_and_goes_unharmed(host, argument):
    original = host.sysroot.kernel_arguments
    host.apply(kernelArguments=[argument])
    assert host.sysroot.kernel_arguments == f"{original} {argument}"
    host.apply()
    assert host.sysroot.kernel_arguments == original


def test_an_argument_that_the_host_has_is_not_repeated_and_stays(host):
    host.sysroot.admin("deploy", "--os=default", "--karg-append=psi=1", "installed")
    for arguments in ["psi=1"], []:
        host.apply(kernelArguments=arguments)
        assert host.sysroot.kernel_arguments.split().count("psi=1") == 1


def test_the_last_verified_deployment_is_pinned_beside_an_admins(host, release):
    host.sysroot.admin("pin", "0")
    for version in "123":
        host.apply(osImageURL=release(version))
    assert [version_of(root) for root in host.sysroot.deployments] == ["3", "2", "0"]
    assert pinned(host) == ["3", "0"]


def test_an_origin_that_was_carried_to_another_commit_is_not_believed(host, release):
    image = release("1")
    root = host.apply(osImageURL=image)
    host.sysroot.admin("deploy", "--os=default", f"--origin-file={root}.origin", "installed")
    assert version_of(host.sysroot.default) == "0"
    assert version_of(host.apply(osImageURL=image)) == "1"


def test_an_os_that_another_tool_deployed_from_the_image_is_kept(host, registry, release):
    image, root = release("0"), host.sysroot.default
    root.with_name(root.name + ".origin").write_text(
        f"[origin]\ncontainer-image-reference=ostree-unverified-registry:{image}\n")
    registry.stop()
    host.apply()
    for _ in "the update", "the next start":
        assert host.plan(osImageURL=image).json["disruption"] == []
        assert host.apply(osImageURL=image) == root
    status = host.agent.status()
    assert status["current"] == status["desired"] and status["current"]["image"] == image
