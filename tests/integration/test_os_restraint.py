"""Staging spares the workloads: idle priority for a limited time, and a limit on the pull's rate."""

import math
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from beds.agent import Agent, environment, machine_config, write_files, write_manifests
from beds.images import layer, os_tree, push_image
from beds.intercept import sanitized
from beds.kube import Controller
from beds.kube_host import Host
from beds.openshift import install
from beds.os_host import OsHost, version_of
from beds.parts import missing, need
from beds.process import Daemon, run
from beds.relay import Relay
from beds.rpm_host import RpmHost
from beds.rpms import push_el_stream, push_extensions, repository

MIB = 1 << 20
IDLE = os.SCHED_IDLE, "idle"
NO_WAY_BACK = "setpriv", "--bounding-set=-sys_nice", "prlimit", "--nice=0"


def priority(thread):
    return os.sched_getscheduler(thread), run("ionice", "--pid", str(thread)).strip()


def worker_of(service):
    pid = service.process.pid
    child, = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(child)


def configure(sysroot, settings):
    write_files(sysroot.etc, {"mcagent/mcagent.conf": settings})


@pytest.fixture(autouse=True)
def way_back():
    if subprocess.run(["nice", "-n", "-1", "true"], capture_output=True).stderr:
        missing("raising a priority is not allowed")


@pytest.fixture
def relay(sysroot, registry):
    """It lets a third of the image through."""
    with Relay(registry.port) as relay:
        sysroot.allow_http(relay.host)
        relay.allow(MIB)
        yield relay


@pytest.fixture
def image(registry, relay):
    tree = {**os_tree("1"), "usr/share/big": random.Random(0).randbytes(3 * MIB)}
    return push_image(registry, "os", [layer(tree)]).replace(registry.host, relay.host)


def note_priority_in_health_check(sysroot, notes):
    write_files(sysroot.etc, {"mcagent/health.d/note": f"#!/bin/sh\n(chrt -p $$; ionice) >>{notes}\n"})
    (sysroot.etc / "mcagent/health.d/note").chmod(0o755)


def start_apply(sysroot, manifests, image, *wrapper, **spec):
    source = write_manifests(manifests / "os.yaml", machine_config("50-os", osImageURL=image, **spec))
    command = Agent(sysroot.path).command("--once", "--apply", "--from", source)
    return Daemon([*wrapper, *command], manifests.with_name("log"), environment())


def finish(apply, relay, sysroot):
    relay.allow(math.inf)
    assert apply.process.wait() == 0, apply.log()
    assert version_of(sysroot.default) == "1"


@pytest.mark.parametrize("wrapper, expected", [((), IDLE), (NO_WAY_BACK, (os.SCHED_OTHER, "idle"))],
                         ids=["root", "without-the-right-to-return"])
def test_staging_is_idle_and_what_follows_it_is_not(sysroot, manifests, relay, image, tmp_path, wrapper,
                                                    expected):
    configure(sysroot, "idle-staging-s=600\n")
    note_priority_in_health_check(sysroot, tmp_path / "seen")

    apply = start_apply(sysroot, manifests, image, *wrapper)
    apply.wait_for(lambda: priority(apply.process.pid) == expected, "it was idle")
    finish(apply, relay, sysroot)
    seen = (tmp_path / "seen").read_text()
    assert seen.count("SCHED_OTHER") == 2 and "idle" not in seen.lower()
    assert "normal priority" not in apply.log()


@pytest.mark.parametrize("answer", ["retval=4", "error=EPERM"], ids=["no-class-with-a-level", "failure"])
def test_the_idle_io_class_is_left_whatever_the_kernel_said_before(sysroot, manifests, relay, image, tmp_path,
                                                                   answer):
    need("strace")
    if sanitized():
        pytest.skip("LeakSanitizer cannot run under strace")
    configure(sysroot, "idle-staging-s=600\n")
    note_priority_in_health_check(sysroot, tmp_path / "seen")
    # It lets go of the programs that the agent starts, so these get the kernel's own answer.
    strace = "strace", "-f", "-b", "execve", "-e", "trace=ioprio_get", "-e", f"inject=ioprio_get:{answer}"

    apply = start_apply(sysroot, manifests, image, *strace)
    finish(apply, relay, sysroot)
    assert "INJECTED" in apply.log()
    assert "idle" not in (tmp_path / "seen").read_text().lower()


def test_with_rpm_ostree_the_agents_own_pull_is_idle_and_the_programs_that_it_runs_are_not(
        sysroot, registry, manifests, relay, monkeypatch, tmp_path):
    RpmHost(sysroot, manifests, monkeypatch)
    program = Path(shutil.which("rpm-ostree"))
    note = f"(chrt -p $$; ionice) >>{tmp_path}/seen\n"
    program.write_text(program.read_text().replace("\nexec ", f"\n{note}exec "))
    configure(sysroot, "idle-staging-s=600\n")
    extensions = push_extensions(registry, {**repository("9"), "big": random.Random(0).randbytes(3 * MIB)})
    image = push_el_stream(registry, "9").spec["osImageURL"]

    apply = start_apply(sysroot, manifests, image.replace(registry.host, relay.host),
                        baseOSExtensionsContainerImage=extensions.replace(registry.host, relay.host),
                        extensions=["usbguard"])
    apply.wait_for(lambda: priority(apply.process.pid) == IDLE, "it was idle")
    relay.allow(math.inf)
    assert apply.process.wait() == 0, apply.log()
    assert "idle" not in (tmp_path / "seen").read_text().lower()


def check_not_idle(sysroot, relay, log, *args):
    agent = Agent(sysroot.path)
    command = Daemon(agent.command(*args), log, environment())
    command.wait_for(lambda: agent.status()["pull"], "it pulled")
    assert priority(command.process.pid) == priority(os.getpid())
    finish(command, relay, sysroot)


def test_a_first_boot_is_not_idle(sysroot, relay, image, tmp_path):
    configure(sysroot, "idle-staging-s=600\n")
    install(sysroot.default, machine_config("rendered-worker-1", osImageURL=image))
    check_not_idle(sysroot, relay, tmp_path / "log", "firstboot-complete-machineconfig")


def test_a_rollback_is_not_idle(sysroot, registry, manifests, relay, image, tmp_path):
    host = OsHost(sysroot, manifests)
    relay.allow(math.inf)
    host.apply(osImageURL=image)
    newer = push_image(registry, "os", [layer(os_tree("2"))])
    host.apply(osImageURL=newer.replace(registry.host, relay.host))
    sysroot.admin("undeploy", "1")
    sysroot.ostree("refs", "--delete", "mcagent/layer")

    configure(sysroot, "idle-staging-s=600\n")
    relay.allow(4 * MIB)  # The command first looks into the whole image, for its plan.
    check_not_idle(sysroot, relay, tmp_path / "log", "rollback")


def test_staging_that_takes_too_long_says_so_and_goes_on_at_normal_priority(sysroot, manifests, relay, image):
    configure(sysroot, "idle-staging-s=1\n")
    apply = start_apply(sysroot, manifests, image)
    apply.wait_for(lambda: "within idle-staging-s (1 s), and goes on at normal" in apply.log(), "it said so")
    apply.wait_for(lambda: Agent(sysroot.path).status()["pull"], "it pulled")
    assert priority(apply.process.pid) == priority(os.getpid())
    finish(apply, relay, sysroot)


def test_staging_that_is_repeated_after_the_drain_is_not_idle(cluster, sysroot, relay, image):
    configure(sysroot, "idle-staging-s=600\n")
    cluster.create_node("restrained")
    with Controller(cluster, "restrained", automatic=("uncordon",)) as controller:
        host = Host(cluster, controller, Agent(sysroot.path))
        host.backend = "ostree"
        name = host.create_config("new", osImageURL=image)
        with host.service() as service:
            controller.set_desired(name)
            service.wait_for(lambda: host.agent.status()["pull"], "it pulled")
            service.wait_for(lambda: priority(worker_of(service)) == IDLE, "it was idle")
            assert priority(service.process.pid) == priority(os.getpid())
            relay.allow(math.inf)
            controller.wait_for_request(f"drain-{name}")

            (sysroot.path / "ostree/mcagent-staged").unlink()
            sysroot.ostree("refs", "--delete", "mcagent/layer")
            relay.allow(MIB)
            controller.answer(f"drain-{name}")
            service.wait_for(lambda: host.agent.status()["pull"], "it pulled again")
            assert priority(worker_of(service)) == priority(os.getpid())
            relay.allow(math.inf)
            controller.wait_until_settled()


def test_a_pull_is_no_faster_than_its_limit(sysroot, manifests, relay, image):
    """Load can only make it slower, so this bound always holds."""
    configure(sysroot, "pull-limit-kib-per-s=1536\n")
    relay.allow(math.inf)
    start = time.monotonic()
    assert version_of(OsHost(sysroot, manifests).apply(osImageURL=image)) == "1"
    assert time.monotonic() - start > 1.9


@pytest.mark.parametrize("setting, cure", [("pull-limit-kib-per-s=63", "from 64 to"),
                                           ("pull-limit-kib-per-s=1M", "or 0 for no limit"),
                                           ("idle-staging-s=-1", "in digits alone")])
def test_a_bad_value_is_refused_with_its_cure(agent, manifests, setting, cure):
    write_files(agent.root, {"etc/mcagent/mcagent.conf": setting})
    result = agent.plan(manifests, expect=1)
    assert result.codes == ["InvalidSettings"] and cure in result.output
