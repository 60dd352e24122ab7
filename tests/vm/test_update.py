"""A booted node follows its annotations from Debian 12 to Debian 13. Each test goes on from the last.

Only the first image contains the agent. From then on it is installed under /usr/local and /etc.
"""

import json
import shlex
from types import SimpleNamespace

import pytest

from beds.agent import file
from beds.guest import BOOT_SECONDS
from beds.guest_images import install_agent, pack
from beds.guest_node import NODE
from beds.images import layer
from beds.reports import wait_for_event

UNIT = """\
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=cp /etc/example/greeting /run/example-ran

[Install]
WantedBy=multi-user.target
"""
EXAMPLE = {"name": "example.service", "enabled": True, "contents": UNIT}
SPOILER = """\
[Unit]
Before=mcagent.service

[Service]
Type=oneshot
ExecStart=truncate -s 0 /etc/example/greeting

[Install]
WantedBy=multi-user.target
"""
FILES = [file("/etc/example/greeting", "hello\n", mode=0o640),
         file("/var/lib/example/data", "kept in /var\n")]
EXTRAS = {"extensions": ["greeter"], "kernelType": "realtime"}
# The steps of docs/install.md.
INSTALL = """
tar -C / -xf /etc/mcagent.tar ./usr/local/bin ./usr/local/lib ./etc/systemd
systemctl reenable mcagent.service
systemctl restart mcagent.service
"""
POLICY = '{"default": [{"type": "insecureAcceptAnything"}]}'


@pytest.fixture(scope="module")
def seen():
    """What earlier steps saw, for later ones to compare with."""
    return SimpleNamespace()


@pytest.fixture(scope="module")
def more_in_etc(tmp_path_factory):
    return {"mcagent.tar": pack(install_agent("local", tmp_path_factory.mktemp("local") / "installed"))}


@pytest.fixture(scope="module")
def stock_13(images):
    return images.stream("13")


@pytest.fixture(scope="module")
def debian_13(stock_13):
    return {"files": FILES, "units": [EXAMPLE], "kernelArguments": ["example.level=3"], **EXTRAS,
            **stock_13.spec}


def problem_codes(bed):
    return [problem["code"] for problem in bed.status()["problems"]]


def running_agent(guest):
    return guest.run("readlink /proc/$(systemctl show -P MainPID mcagent)/exe")


def os_version(guest, root=""):
    return guest.run(f". {root}/usr/lib/os-release; echo $VERSION_ID")


def contents(guest, directory):
    return guest.run(f"cd {directory}; find . -printf '%p %M %U %G %l\\n' | sort\n"
                     "find . -type f -exec sha256sum {} + | sort").splitlines()


def kernel_arguments(guest):
    """Split as the kernel does, less those that name the deployment."""
    words = shlex.split(guest.run("cat /proc/cmdline"))
    return [word for word in words if not word.startswith(("BOOT_IMAGE=", "ostree="))]


def test_the_installed_units_start_on_debian_12(bed, seen):
    guest = bed.guest
    bed.wait_until_done("rendered-worker-0")
    assert os_version(guest) == "12"
    assert guest.run("systemctl show -P Type mcagent; systemctl is-active mcagent") == "notify\nactive"
    assert running_agent(guest) == "/usr/bin/mcagent"
    guest.run("test ! -e /sys/kernel/realtime")
    seen.arguments = kernel_arguments(guest)


def test_an_image_without_the_agent_is_refused_before_the_drain(bed, images):
    before = bed.disruptions()
    bed.desire("rendered-worker-stock", **images.stream("12").spec, **EXTRAS)
    node = bed.wait_for(lambda node: "AgentMissing" in (node["reason"] or ""), "the refusal")
    assert "/usr/local" in node["reason"]
    assert bed.disruptions() == before


def test_once_it_is_installed_locally_it_boots_that_image_with_the_realtime_kernel(bed, seen):
    guest = bed.guest
    guest.run(INSTALL)
    bed.drain_and_reboot("rendered-worker-stock")
    assert guest.run("cat /sys/kernel/realtime; greeter") == "1\ngreeter for Debian 12"
    assert running_agent(guest) == "/var/usrlocal/bin/mcagent"
    guest.run("test ! -e /usr/bin/mcagent; test ! -e /usr/lib/systemd/system/mcagent.service")
    seen.deployment = bed.deployment()
    seen.etc = contents(guest, "/etc")


def test_the_new_os_is_staged_and_locked_before_the_drain_and_nothing_is_written(bed, seen, debian_13):
    guest = bed.guest
    seen.states = len(bed.controller.values("state"))
    bed.desire("rendered-worker-1", **debian_13)
    node = bed.wait_for_drain_request("rendered-worker-1")
    assert (node["state"], node["currentConfig"]) == ("Working", "rendered-worker-stock")

    seen.staged = bed.deployment(r"\(staged\)")
    assert os_version(guest, seen.staged) == "13"
    assert guest.run(f"{seen.staged}/usr/bin/greeter") == "greeter for Debian 13"
    guest.run("test -e /run/ostree/staged-deployment-locked")
    assert contents(guest, "/etc") == seen.etc
    assert guest.run("test ! -e /var/lib/example; greeter") == "greeter for Debian 12"
    assert (os_version(guest), guest.boots) == ("12", 2)


def test_after_the_drain_one_reboot_brings_it_to_done(bed, seen, stock_13):
    bed.drain_and_reboot("rendered-worker-1")
    assert bed.drains() == ["drain-rendered-worker-stock", "drain-rendered-worker-1"]
    assert bed.controller.values("state")[seen.states:] == ["Working", "Done"]
    assert bed.deployment() == seen.staged
    status = bed.status()
    assert (status["state"], status["current"]["config"]) == ("Done", "rendered-worker-1")
    assert status["current"]["image"] == stock_13.image


def test_events_and_the_outage_span_that_reboot(bed):
    for reason in "OSUpdateStaged", "Drain", "BootResync", "NodeDone":
        wait_for_event(bed.cluster, NODE, reason, "rendered-worker-1")
    page = bed.guest.run(r"exec 3<>/dev/tcp/127.0.0.1/8797; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3;"
                         "grep ^mc <&3")
    assert float(dict(line.rsplit(" ", 1) for line in page.splitlines())["mcagent_last_outage_seconds"]) > 1


def test_it_runs_debian_13_with_the_extension_the_realtime_kernel_and_the_argument(bed, seen):
    assert os_version(bed.guest) == "13"
    assert "deb13" in bed.guest.run("uname -r")
    assert bed.guest.run("cat /sys/kernel/realtime; greeter") == "1\ngreeter for Debian 13"
    assert kernel_arguments(bed.guest) == [*seen.arguments, "example.level=3"]


def test_the_local_install_outlived_the_switch(bed):
    assert running_agent(bed.guest) == "/var/usrlocal/bin/mcagent"
    bed.guest.run("test ! -e /usr/bin/mcagent")


def test_the_files_are_there_and_the_unit_ran_in_that_same_boot(bed):
    guest = bed.guest
    assert guest.run("cat /etc/example/greeting /var/lib/example/data") == "hello\nkept in /var"
    assert guest.run("stat -c '%a %U' /etc/example/greeting") == "640 root"
    assert guest.run("systemctl is-enabled example.service; cat /run/example-ran") == "enabled\nhello"


def test_the_old_deployment_keeps_its_etc_untouched(bed, seen):
    assert contents(bed.guest, f"{seen.deployment}/etc") == seen.etc


@pytest.mark.parametrize("name, change, code, lack", [
    ("rendered-worker-2", {"extensions": ["greeter", "tracker"]}, "ExtensionUnavailable", "tracker"),
    ("rendered-worker-3", {"kernelType": "64k-pages"}, "KernelTypeMismatch", "64k-pages"),
], ids=["extension", "kernel-type"])
def test_what_the_stream_lacks_degrades_without_drain_or_reboot(bed, debian_13, name, change, code, lack):
    guest = bed.guest
    before = bed.disruptions(), contents(guest, "/etc")
    bed.desire(name, **debian_13 | change | {"files": [*FILES, file("/etc/example/refused", "")]})
    node = bed.wait_for(lambda node: lack in (node["reason"] or ""), "the refusal")
    assert (node["state"], node["currentConfig"], node.cordoned) == ("Degraded", "rendered-worker-1", False)
    assert "debian-13" in node["reason"]

    assert problem_codes(bed) == [code]
    assert (bed.disruptions(), contents(guest, "/etc")) == before


def test_an_image_that_lacks_a_library_of_the_agent_is_refused_before_the_drain(bed, images, debian_13):
    before = bed.disruptions()
    slim = images.stream("13", layer({"usr/lib/x86_64-linux-gnu/.wh.libjansson.so.4": ""}))
    bed.desire("rendered-worker-slim", **debian_13 | slim.spec)
    node = bed.wait_for(lambda node: "libjansson.so.4" in (node["reason"] or ""), "the refusal")
    assert (node["state"], node.cordoned, problem_codes(bed)) == ("Degraded", False, ["AgentMissing"])
    assert bed.disruptions() == before


@pytest.fixture(scope="module")
def corrected(debian_13):
    return debian_13 | {"extensions": ["tracer"], "kernelType": "default",
                        "kernelArguments": ["example.level=3", 'bar="hello world"']}


def test_a_corrected_config_gives_done_with_no_help(bed, corrected):
    bed.desire("rendered-worker-4", **corrected)
    bed.drain_and_reboot("rendered-worker-4")
    assert bed.guest.run("tracer") == "tracer for Debian 13"


def test_the_extension_and_the_realtime_kernel_that_it_dropped_are_gone(bed):
    bed.guest.run("test ! -e /usr/bin/greeter; test ! -e /sys/kernel/realtime")
    assert bed.guest.run("ls /usr/lib/modules").endswith("-cloud-amd64")


def test_a_quoted_kernel_argument_arrives_whole(bed, seen):
    assert kernel_arguments(bed.guest) == [*seen.arguments, "example.level=3", "bar=hello world"]


def test_a_new_container_policy_reloads_crio_once_without_drain_or_reboot(bed, corrected):
    guest = bed.guest
    before = bed.disruptions()
    files = [*FILES, file("/etc/containers/policy.json", POLICY)]
    bed.desire("rendered-worker-5", **corrected | {"files": files})
    bed.wait_until_done("rendered-worker-5")
    assert guest.run("cat /run/crio-reloads") == POLICY
    assert bed.disruptions() == before


def test_dropping_everything_leaves_the_command_line_as_it_began(bed, seen, stock_13):
    bed.desire("rendered-worker-6", **stock_13.spec)
    bed.drain_and_reboot("rendered-worker-6")
    assert kernel_arguments(bed.guest) == seen.arguments
    for path in ("/etc/example/greeting", "/var/lib/example/data", "/etc/containers/policy.json",
                 "/etc/systemd/system/example.service", "/run/example-ran", "/usr/bin/tracer"):
        bed.guest.run(f"test ! -e {path}")


def test_no_unit_of_the_agent_failed_in_any_boot(bed):
    journal = bed.guest.run("journalctl --no-pager -o cat -u 'mcagent*'")
    # Installing it locally took one more start.
    assert journal.count("Started mcagent.service") == bed.guest.boots + 1
    assert "Failed with result" not in journal and "CRITICAL" not in journal


def test_a_commit_that_the_shutdown_missed_is_made_at_boot_before_a_second_reboot(bed, stock_13):
    guest = bed.guest
    guest.run("mkdir /run/systemd/system/mcagent-commit.service.d; cd $_\n"
              "printf '[Service]\\nExecStop=\\nExecStop=true\\n' >skip.conf; systemctl daemon-reload")
    bed.desire("rendered-worker-7", files=FILES, units=[EXAMPLE], **stock_13.spec)
    bed.drain_and_reboot("rendered-worker-7", boots=2)
    assert guest.run("cat /run/example-ran") == "hello"
    assert "Started" not in guest.run("journalctl --no-pager -b -1 -o cat -u crio.service -u mcagent.service")


def test_an_update_that_fails_its_verification_is_taken_back_and_held(bed, stock_13):
    guest = bed.guest
    boots, before = guest.boots, bed.deployment()
    spoiler = {"name": "spoiler.service", "enabled": True, "contents": SPOILER}
    bed.desire("rendered-worker-8", files=[FILES[0], file("/var/lib/example/data", "newer\n")],
               units=[EXAMPLE, spoiler], **stock_13.spec)
    bed.wait_for_drain_request("rendered-worker-8")
    bed.controller.answer("drain-rendered-worker-8")
    node = bed.controller.wait_for(lambda node: "TargetHeld" in (node["reason"] or "") and not node.cordoned,
                                   "the hold", 3 * BOOT_SECONDS)

    assert (node["state"], node["currentConfig"]) == ("Degraded", "rendered-worker-7")
    assert "/etc/example/greeting" in node["reason"]
    assert (guest.boots, bed.deployment()) == (boots + 2, before)
    assert guest.run("cat /etc/example/greeting /var/lib/example/data") == "hello\nkept in /var"

    bed.controller.set_desired("rendered-worker-7")
    bed.wait_until_done("rendered-worker-7")
    assert guest.boots == boots + 2


def test_the_history_has_each_update_once_with_its_reboots(bed):
    updates = json.loads(bed.guest.run("mcagent history --json"))["updates"]
    found = [(each["to"]["config"].removeprefix("rendered-worker-"), each["result"], each["reboots"])
             for each in updates if each["result"] != "failed"]
    assert found[-5:] == [("4", "verified", 1), ("5", "verified", 0), ("6", "verified", 1),
                          ("7", "verified", 2), ("8", "rolledBack", 2)]


def test_a_config_that_disables_the_agent_is_refused(bed, stock_13):
    before = bed.disruptions()
    bed.desire("rendered-worker-9", units=[{"name": "mcagent.service", "enabled": False}],
               **stock_13.spec)
    bed.wait_for(lambda node: "AgentMissing" in (node["reason"] or ""), "the refusal")
    assert bed.disruptions() == before


def test_the_guest_pulled_debian_13_itself_and_no_layer_twice(bed, stock_13):
    pulled = bed.pulled_blobs()
    manifest = bed.registry.blob_path(stock_13.image.partition("@")[2])
    assert [pulled.count(layer["digest"]) for layer in json.loads(manifest.read_text())["layers"]] == [1, 0]
