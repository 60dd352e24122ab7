"""A booted node follows its annotations from Debian 12 to Debian 13. Each test goes on from the last."""

import json
import shlex
from types import SimpleNamespace

import pytest

from beds.agent import file
from beds.guest import BOOT_SECONDS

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
POLICY = '{"default": [{"type": "insecureAcceptAnything"}]}'


@pytest.fixture(scope="module")
def seen():
    """What earlier steps saw, for later ones to compare with."""
    return SimpleNamespace()


@pytest.fixture(scope="module")
def debian_13(bed):
    return {"files": FILES, "units": [EXAMPLE], "kernelArguments": ["example.level=3"],
            "extensions": ["greeter"], **bed.streams["13"].spec}


def os_version(guest, root=""):
    return guest.run(f". {root}/usr/lib/os-release; echo $VERSION_ID")


def contents(guest, directory):
    return guest.run(f"cd {directory}; find . -printf '%p %M %U %G %l\\n' | sort\n"
                     "find . -type f -exec sha256sum {} + | sort").splitlines()


def deployment(guest, pattern):
    """The directory of the deployment whose line in `ostree admin status` matches."""
    name = guest.run(f"ostree admin status | grep -E '{pattern}' | grep -oE '[0-9a-f]{{64}}\\.[0-9]+'")
    return f"/ostree/deploy/default/deploy/{name}"


def kernel_arguments(guest):
    """Split as the kernel does, less those that name the deployment."""
    words = shlex.split(guest.run("cat /proc/cmdline"))
    return [word for word in words if not word.startswith(("BOOT_IMAGE=", "ostree="))]


def drains(bed):
    return [request for request in bed.controller.values("desiredDrain") if request.startswith("drain-")]


def disruptions(bed):
    """What a drain, a reboot or a staged deployment would alter."""
    return drains(bed), bed.guest.run("cat /proc/sys/kernel/random/boot_id; ls /ostree/deploy/default/deploy")


def wait_for_drain_request(bed, name):
    return bed.wait_for(lambda node: node.request == f"drain-{name}", "the request to drain")


def wait_until_done(bed, name):
    node = bed.wait_for(lambda node: node.settled, "Done")
    assert (node["currentConfig"], node["reason"] or "", node.cordoned) == (name, "", False)
    assert bed.guest.run("systemctl is-system-running --wait || systemctl --failed") == "running"


def drain_and_reboot(bed, name):
    boots = bed.guest.boots
    wait_for_drain_request(bed, name)
    bed.controller.answer(f"drain-{name}")
    wait_until_done(bed, name)
    assert bed.guest.boots == boots + 1


def test_the_installed_units_start_on_debian_12(bed, seen):
    guest = bed.guest
    wait_until_done(bed, "rendered-worker-0")
    assert os_version(guest) == "12"
    assert guest.run("systemctl show -P Type mcagent; systemctl is-active mcagent") == "notify\nactive"
    seen.deployment = deployment(guest, r"^\*")
    seen.etc = contents(guest, "/etc")
    seen.arguments = kernel_arguments(guest)


def test_the_new_os_is_staged_and_locked_before_the_drain_and_nothing_is_written(bed, seen, debian_13):
    guest = bed.guest
    bed.desire("rendered-worker-1", **debian_13)
    node = wait_for_drain_request(bed, "rendered-worker-1")
    assert (node["state"], node["currentConfig"]) == ("Working", "rendered-worker-0")

    seen.staged = deployment(guest, r"\(staged\)")
    assert os_version(guest, seen.staged) == "13"
    guest.run(f"test -x {seen.staged}/usr/bin/greeter")
    guest.run("test -e /run/ostree/staged-deployment-locked")
    assert contents(guest, "/etc") == seen.etc
    guest.run("test ! -e /var/lib/example; test ! -e /usr/bin/greeter")
    assert (os_version(guest), guest.boots) == ("12", 1)


def test_after_the_drain_one_reboot_brings_it_to_done(bed, seen):
    drain_and_reboot(bed, "rendered-worker-1")
    assert drains(bed) == ["drain-rendered-worker-1"]
    assert bed.controller.values("state") == ["Working", "Done"]
    assert deployment(bed.guest, r"^\*") == seen.staged
    status = json.loads(bed.guest.run("mcagent status --json"))
    assert (status["state"], status["current"]["config"]) == ("Done", "rendered-worker-1")
    assert status["current"]["image"] == bed.streams["13"].image


def test_it_runs_debian_13_with_the_extension_and_the_kernel_argument(bed, seen):
    assert os_version(bed.guest) == "13"
    assert "deb13" in bed.guest.run("uname -r")
    assert bed.guest.run("greeter") == "greeter for Debian 13"
    assert kernel_arguments(bed.guest) == [*seen.arguments, "example.level=3"]


def test_the_files_are_there_and_the_unit_ran_in_that_same_boot(bed):
    guest = bed.guest
    assert guest.run("cat /etc/example/greeting /var/lib/example/data") == "hello\nkept in /var"
    assert guest.run("stat -c '%a %U' /etc/example/greeting") == "640 root"
    assert guest.run("systemctl is-enabled example.service; cat /run/example-ran") == "enabled\nhello"


def test_the_old_deployment_keeps_its_etc_untouched(bed, seen):
    assert contents(bed.guest, f"{seen.deployment}/etc") == seen.etc


@pytest.mark.parametrize("name, change, code, lack", [
    ("rendered-worker-2", {"extensions": ["greeter", "tracker"]}, "ExtensionUnavailable", "tracker"),
    ("rendered-worker-3", {"kernelType": "realtime"}, "KernelTypeUnavailable", "realtime"),
], ids=["extension", "kernel-type"])
def test_what_the_stream_lacks_degrades_without_drain_or_reboot(bed, debian_13, name, change, code, lack):
    guest = bed.guest
    before = disruptions(bed), contents(guest, "/etc")
    bed.desire(name, **debian_13 | change | {"files": [*FILES, file("/etc/example/refused", "")]})
    node = bed.wait_for(lambda node: lack in (node["reason"] or ""), "the refusal")
    assert (node["state"], node["currentConfig"], node.cordoned) == ("Degraded", "rendered-worker-1", False)
    assert "debian-13" in node["reason"]

    status = json.loads(guest.run("mcagent status --json || true"))
    assert [problem["code"] for problem in status["problems"]] == [code]
    assert (disruptions(bed), contents(guest, "/etc")) == before


@pytest.fixture(scope="module")
def corrected(debian_13):
    return debian_13 | {"extensions": ["greeter", "tracer"],
                        "kernelArguments": ["example.level=3", 'bar="hello world"']}


def test_a_corrected_config_gives_done_with_no_help(bed, corrected):
    bed.desire("rendered-worker-4", **corrected)
    drain_and_reboot(bed, "rendered-worker-4")
    assert bed.guest.run("greeter; tracer") == "greeter for Debian 13\ntracer for Debian 13"


def test_a_quoted_kernel_argument_arrives_whole(bed, seen):
    assert kernel_arguments(bed.guest) == [*seen.arguments, "example.level=3", "bar=hello world"]


def test_a_new_container_policy_reloads_crio_once_without_drain_or_reboot(bed, corrected):
    guest = bed.guest
    before = disruptions(bed)
    files = [*FILES, file("/etc/containers/policy.json", POLICY)]
    bed.desire("rendered-worker-5", **corrected | {"files": files})
    wait_until_done(bed, "rendered-worker-5")
    assert guest.run("cat /run/crio-reloads") == POLICY
    assert disruptions(bed) == before


def test_dropping_everything_leaves_the_command_line_as_it_began(bed, seen):
    bed.desire("rendered-worker-6", **bed.streams["13"].spec)
    drain_and_reboot(bed, "rendered-worker-6")
    assert kernel_arguments(bed.guest) == seen.arguments
    for path in ("/etc/example/greeting", "/var/lib/example/data", "/etc/containers/policy.json",
                 "/etc/systemd/system/example.service", "/run/example-ran", "/usr/bin/greeter"):
        bed.guest.run(f"test ! -e {path}")


def test_no_unit_of_the_agent_failed_in_any_boot(bed):
    journal = bed.guest.run("journalctl --no-pager -o cat -u 'mcagent*'")
    assert journal.count("Started mcagent.service") == bed.guest.boots
    assert "Failed with result" not in journal and "CRITICAL" not in journal


def test_a_commit_that_the_shutdown_missed_is_made_at_boot_before_a_second_reboot(bed):
    guest = bed.guest
    boots = guest.boots
    guest.run("mkdir /run/systemd/system/mcagent-commit.service.d; cd $_\n"
              "printf '[Service]\\nExecStop=\\nExecStop=true\\n' >skip.conf; systemctl daemon-reload")
    bed.desire("rendered-worker-7", files=FILES, units=[EXAMPLE], **bed.streams["13"].spec)
    wait_for_drain_request(bed, "rendered-worker-7")
    bed.controller.answer("drain-rendered-worker-7")
    wait_until_done(bed, "rendered-worker-7")

    assert guest.boots == boots + 2
    assert guest.run("cat /run/example-ran") == "hello"
    assert "Started" not in guest.run("journalctl --no-pager -b -1 -o cat -u crio.service -u mcagent.service")


def test_an_update_that_fails_its_verification_is_taken_back_and_held(bed):
    guest = bed.guest
    boots, before = guest.boots, deployment(guest, r"^\*")
    spoiler = {"name": "spoiler.service", "enabled": True, "contents": SPOILER}
    bed.desire("rendered-worker-8", files=[FILES[0], file("/var/lib/example/data", "newer\n")],
               units=[EXAMPLE, spoiler], **bed.streams["13"].spec)
    wait_for_drain_request(bed, "rendered-worker-8")
    bed.controller.answer("drain-rendered-worker-8")
    node = bed.controller.wait_for(lambda node: "TargetHeld" in (node["reason"] or "") and not node.cordoned,
                                   "the hold", 3 * BOOT_SECONDS)

    assert (node["state"], node["currentConfig"]) == ("Degraded", "rendered-worker-7")
    assert "/etc/example/greeting" in node["reason"]
    assert (guest.boots, deployment(guest, r"^\*")) == (boots + 2, before)
    assert guest.run("cat /etc/example/greeting /var/lib/example/data") == "hello\nkept in /var"

    bed.controller.set_desired("rendered-worker-7")
    wait_until_done(bed, "rendered-worker-7")
    assert guest.boots == boots + 2


def test_a_config_that_disables_the_agent_is_refused(bed):
    before = disruptions(bed)
    bed.desire("rendered-worker-9", units=[{"name": "mcagent.service", "enabled": False}],
               **bed.streams["13"].spec)
    bed.wait_for(lambda node: "AgentMissing" in (node["reason"] or ""), "the refusal")
    assert disruptions(bed) == before


def test_the_guest_pulled_debian_13_itself_and_no_layer_twice(bed):
    pulled = [path.rpartition("/")[2] for method, path in bed.registry.requests()
              if method == "GET" and "/blobs/" in path]
    manifest = bed.registry.blob_path(bed.streams["13"].image.partition("@")[2])
    assert [pulled.count(layer["digest"]) for layer in json.loads(manifest.read_text())["layers"]] == [1, 1]
