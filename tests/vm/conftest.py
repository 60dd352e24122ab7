"""One guest for a whole module, whose tests are the steps of one story: boots are too dear to repeat.

The images and the first disk are made once. Each module gets a copy of that disk, and a cluster of its own.
"""

import platform
from contextlib import ExitStack

import pytest

from beds import guest_images, kube
from beds.agent import Agent, machine_config, write_files, write_manifests
from beds.guest import Guest
from beds.guest_node import FIRST_CONFIG, NODE, GuestNode
from beds.parts import missing, need
from beds.registry import Registry
from beds.sysroot import remove

FAILED_STEP = pytest.StashKey()


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    if platform.machine() != "x86_64":
        missing("the guests need an x86-64 host")
    for program in "qemu-system-x86_64", "grub-mkstandalone", "mmdebstrap", "docker-registry", "ostree":
        need(program)
    scratch = tmp_path_factory.mktemp("images")
    with Registry(scratch / "registry") as registry:
        yield guest_images.Images(registry, scratch)


@pytest.fixture(scope="session")
def streams(images):
    """By Debian version, with the agent in the image."""
    return {version: images.stream(version, images.agent) for version in guest_images.SUITES}


@pytest.fixture(scope="session")
def first_config(streams):
    return machine_config(FIRST_CONFIG, **streams["12"].spec)


@pytest.fixture(scope="session")
def first_disk(tmp_path_factory, images, first_config):
    """It is on the first config, and lacks only a kubeconfig to follow a cluster. It is never booted."""
    scratch = tmp_path_factory.mktemp("first-disk")
    try:
        sysroot = guest_images.make_guest_sysroot(scratch / "sysroot")
        guest_images.point_at_registry(sysroot, images.registry.host)
        Agent(sysroot.path).apply(write_manifests(scratch / "first.yaml", first_config))
        guest_images.point_at_registry(sysroot, f"{kube.QEMU_HOST}:{images.registry.port}")
        write_files(sysroot.etc, {
            "mcagent/mcagent.conf": f"[mcagent]\nkubeconfig=/etc/mcagent/kubeconfig\nnode-name={NODE}\n"})
        disk = guest_images.make_disk(sysroot, scratch / "disk")
    finally:
        remove(scratch / "sysroot")
    yield disk
    disk.path.unlink()


@pytest.fixture(scope="module")
def more_in_etc():
    """The bytes of further files on the disk, by their name below /etc. A module may override this."""
    return {}


@pytest.fixture(scope="module")
def bed(tmp_path_factory, images, streams, first_config, first_disk, more_in_etc):
    """A guest that is booting the Debian 12 stream. Drains wait for the test's answer."""
    scratch = tmp_path_factory.mktemp("vm")
    try:
        cluster = kube.Cluster(scratch / "cluster")
    except kube.MissingProgram as error:
        missing(str(error))

    with ExitStack() as stack:
        stack.enter_context(cluster)
        cluster.create_machine_config(FIRST_CONFIG, first_config["spec"])
        cluster.create_node(NODE, FIRST_CONFIG)
        controller = stack.enter_context(kube.Controller(cluster, NODE, automatic=("uncordon",)))
        disk = first_disk.copy(scratch / "disk")
        stack.callback(disk.path.unlink)
        for name, data in {"mcagent/kubeconfig": cluster.kubeconfig(kube.QEMU_HOST).encode(),
                           **more_in_etc}.items():
            disk.add_to_etc(name, data)
        yield GuestNode(stack.enter_context(Guest(scratch, disk.path)), cluster, controller, images, streams)


def pytest_runtest_setup(item):
    if step := item.parent.stash.get(FAILED_STEP, None):
        pytest.fail(f"not reached, since {step} failed", pytrace=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.when == "call" and report.failed:
        item.parent.stash[FAILED_STEP] = item.name
        guest = item.funcargs["bed"].guest
        report.sections += [("console", guest.console()), ("journal", guest.journal())]
