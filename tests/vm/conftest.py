"""One guest for a whole module, whose tests are the steps of one story: boots are too dear to repeat."""

import platform
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from beds import guest_images, kube
from beds.agent import Agent, machine_config, write_files, write_manifests
from beds.guest import BOOT_SECONDS, Guest
from beds.images import File, Stream, extension_tree
from beds.parts import missing, need
from beds.registry import Registry
from beds.sysroot import remove

NODE = "guest"
FIRST_CONFIG = "rendered-worker-0"
EXTENSIONS = ("greeter", "tracer")
FAILED_STEP = pytest.StashKey()


@dataclass
class Bed:
    guest: Guest
    cluster: kube.Cluster
    controller: kube.Controller
    registry: Registry
    streams: dict[str, Stream]

    def desire(self, name, **fields):
        self.cluster.create_machine_config(name, machine_config(name, **fields)["spec"])
        self.controller.set_desired(name)

    def wait_for(self, condition, what):
        """Returns the Node once it meets `condition`, and fails as soon as it reports a new problem."""
        known = self.controller.node()["reason"]

        def decided(node):
            return condition(node) or (node["reason"] and node["reason"] != known)

        node = self.controller.wait_for(decided, what, 2 * BOOT_SECONDS)
        assert condition(node), f"instead of {what}: {node}"
        return node


def push_streams(registry, scratch):
    top = guest_images.agent_layer(scratch / "agent")
    streams = {}
    for version, base in guest_images.base_layers().items():
        trees = {}
        for name in EXTENSIONS:
            program = File(f"#!/bin/sh\necho {name} for Debian {version}\n", 0o755)
            trees |= extension_tree(name, version, {f"usr/bin/{name}": program}, os_id="debian")
        streams[version] = guest_images.push_debian_stream(registry, version, [base, top], trees)
    return streams


def install(scratch, registry, cluster, config):
    """Returns a disk that is on `config`, and set up to follow the cluster."""
    try:
        sysroot = guest_images.make_guest_sysroot(scratch / "sysroot")
        guest_images.point_at_registry(sysroot, registry.host)
        Agent(sysroot.path).apply(write_manifests(scratch / "first.yaml", config))
        guest_images.point_at_registry(sysroot, f"{kube.QEMU_HOST}:{registry.port}")
        write_files(sysroot.etc, {
            "mcagent/kubeconfig": cluster.kubeconfig(kube.QEMU_HOST),
            "mcagent/mcagent.conf": f"[mcagent]\nkubeconfig=/etc/mcagent/kubeconfig\nnode-name={NODE}\n",
        })
        return guest_images.make_disk(sysroot, scratch / "disk")
    finally:
        remove(scratch / "sysroot")


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    """A guest that is settled on the Debian 12 stream. Drains wait for the test's answer."""
    if platform.machine() != "x86_64":
        missing("the guests need an x86-64 host")
    for program in "qemu-system-x86_64", "grub-mkstandalone", "mmdebstrap", "docker-registry", "ostree":
        need(program)
    scratch = tmp_path_factory.mktemp("vm")
    try:
        cluster = kube.Cluster(scratch / "cluster")
    except kube.MissingProgram as error:
        missing(str(error))

    with ExitStack() as stack:
        registry = stack.enter_context(Registry(scratch / "registry"))
        streams = push_streams(registry, scratch)
        stack.enter_context(cluster)
        config = machine_config(FIRST_CONFIG, **streams["12"].spec)
        cluster.create_machine_config(FIRST_CONFIG, config["spec"])
        cluster.create_node(NODE, FIRST_CONFIG)
        controller = stack.enter_context(kube.Controller(cluster, NODE, automatic=("uncordon",)))
        disk = install(scratch, registry, cluster, config)
        stack.callback(disk.unlink)
        yield Bed(stack.enter_context(Guest(scratch, disk)), cluster, controller, registry, streams)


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
