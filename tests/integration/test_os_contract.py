"""What every OS back end promises. MCAGENT_COREOS adds a disposable machine; see docs/rpm-ostree.md."""

import os

import pytest

from beds.agent import file
from beds.contract import SshMachine, SysrootMachine
from beds.images import Stream, push_tiny_stream
from beds.os_host import OsHost
from beds.rpm_host import RpmHost
from beds.rpms import push_el_stream

pytestmark = pytest.mark.slow

COREOS = os.environ.get("MCAGENT_COREOS")
LAYERED = {"extensions": ["usbguard"], "kernelType": "realtime"}
FIND_USBGUARD = "find usr/ -path '*bin/usbguard' -type f"


@pytest.fixture(params=["ostree", "rpm-ostree"] + ["coreos"] * bool(COREOS))
def machine(request, manifests, monkeypatch):
    """On its old stream, with nothing added."""
    if request.param == "coreos":
        images = os.environ["MCAGENT_COREOS_IMAGES"].split()
        machine = SshMachine(COREOS, Stream("old", *images[:2]), Stream("new", *images[2:]))
        machine.reset()
    else:
        sysroot, registry = request.getfixturevalue("sysroot"), request.getfixturevalue("registry")
        if request.param == "ostree":
            host = OsHost(sysroot, manifests)
            streams = [push_tiny_stream(registry, major, ["usbguard", "kernel-realtime"])
                       for major in ("9", "10")]
        else:
            host = RpmHost(sysroot, manifests, monkeypatch)
            streams = [push_el_stream(registry, major) for major in ("9", "10")]
        machine = SysrootMachine(host, *streams)
    machine.apply(**machine.old.spec)
    return machine


def release(machine):
    return machine.shell("cat usr/lib/os-release")


def kernels(machine):
    return machine.shell("ls usr/lib/modules/*/vmlinuz").split()


def is_realtime(machine):
    (kernel,) = kernels(machine)
    return "realtime" in kernel or "rt" in kernel


def test_an_image_switch_is_one_deployment_beside_the_old(machine):
    entries, before = machine.boot_entries(), release(machine)
    machine.apply(**machine.new.spec)
    assert machine.boot_entries()[1] == entries[0]
    assert release(machine) != before

    entries = machine.boot_entries()
    assert machine.once(**machine.new.spec).json["changes"] == []
    assert machine.boot_entries() == entries


def test_kernel_arguments_keep_order_repeats_and_quotes(machine, monkeypatch):
    # libostree 2022.7 leaks each argument whose key repeats.
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")
    original = machine.kernel_arguments()
    for count in 4, 8:
        arguments = ["hugepagesz=1G", f"hugepages={count}", "hugepagesz=2M", "hugepages=4", 'a="b  c"', "x=",
                     "x", "x"]
        machine.apply(**machine.old.spec, kernelArguments=arguments)
        assert machine.kernel_arguments() == " ".join([original, *arguments])
    machine.apply(**machine.old.spec)
    assert machine.kernel_arguments() == original


def test_extension_and_kernel_cross_a_major_release_in_one_deployment_and_go_when_dropped(machine):
    machine.apply(**machine.old.spec, **LAYERED)
    assert is_realtime(machine)
    entries, old_kernels = machine.boot_entries(), kernels(machine)
    old_program = machine.shell(f"{FIND_USBGUARD} -exec cksum {{}} +")

    machine.apply(**machine.new.spec, **LAYERED)
    assert machine.boot_entries()[1] == entries[0]
    assert is_realtime(machine) and kernels(machine) != old_kernels
    assert machine.shell(f"{FIND_USBGUARD} -exec cksum {{}} +") not in ("", old_program)

    machine.apply(**machine.new.spec)
    assert not is_realtime(machine)
    assert machine.shell(FIND_USBGUARD) == ""


def test_a_refusal_leaves_nothing_staged(machine):
    entries = machine.boot_entries()
    result = machine.once(**machine.new.spec, extensions=["usbguard", "no-such-thing"])
    assert result.codes == ["ExtensionUnavailable"]
    assert "no-such-thing" in result.stdout and "usbguard" in result.json["problems"][0]["message"]
    assert machine.staged() is None
    assert machine.boot_entries() == entries


def test_the_deployment_is_locked_until_the_drain(machine):
    machine.mcagent("pause")
    assert machine.once(**machine.new.spec).json["state"] == "Working"
    assert machine.staged() == "locked"
    machine.mcagent("resume")
    assert machine.once("--no-reboot", **machine.new.spec).json["state"] == "Working"
    assert machine.staged() == "unlocked"
    machine.apply(**machine.new.spec)
    assert machine.staged() is None


def test_a_reboot_for_files_alone_has_its_own_deployment(machine):
    entries, arguments = machine.boot_entries(), machine.kernel_arguments()
    machine.apply(**machine.old.spec, files=[file("/etc/contract", "1")])
    assert machine.boot_entries()[1] == entries[0]
    assert machine.kernel_arguments() == arguments


def test_a_commit_that_fails_leads_back_to_the_old_deployment(machine):
    entries, before = machine.boot_entries(), release(machine)
    config = {**machine.new.spec, "files": [file("/etc/contract", "1")]}
    assert machine.once("--no-reboot", **config).json["state"] == "Working"
    machine.shell("mkdir -p etc/contract/in-the-way")
    assert "PathConflict" in machine.update(**config).codes
    assert machine.boot_entries()[0] == entries[0]
    assert release(machine) == before


def test_the_same_digest_in_another_repository_is_the_same_os(machine):
    entries = machine.boot_entries()
    machine.apply(osImageURL=machine.old.image.replace("@", "-elsewhere@"))
    assert machine.boot_entries() == entries


def test_a_deployment_that_someone_else_staged_stays(machine):
    machine.stage_as_admin()
    result = machine.once(**machine.new.spec)
    assert result.codes == ["StagingFailed"]
    assert "someone else has staged" in result.stdout
    assert machine.staged() == "unlocked"
