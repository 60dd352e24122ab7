"""Bad updates, each of which the node takes back by itself. Each test goes on from the last."""

import os

import pytest

from beds.agent import API_VERSION, file
from beds.guest import BOOT_SECONDS
from beds.guest_node import FIRST_CONFIG, NODE
from beds.guest_rollout import roll_out_alone
from beds.images import layer
from beds.node_policy import Operator, definition
from beds.process import wait_for

POLICY = "/etc/containers/policy.json"
MARKS = [file("/etc/bad", "new\n"), file("/var/lib/bad", "new\n")]
CHECK = """
mkdir -p /etc/mcagent/health.d; cd $_
printf '#!/bin/sh\\ntest ! -e /etc/unhealthy && ! grep -qs unhealthy /etc/containers/policy.json\\n' >10-check
chmod +x 10-check
"""
MOUNT = "[Mount]\nWhat=none\nWhere=/var/broken\nType=nonsense\n\n[Install]\nRequiredBy=local-fs.target\n"
CRASHING = "[Service]\nExecStart=false\nRestart=always\nRestartSec=3\n\n[Install]\nWantedBy=basic.target\n"
HANGING = ("[Unit]\nDefaultDependencies=no\nBefore=basic.target\n\n[Service]\nType=oneshot\n"
           "ExecStart=sleep infinity\n\n[Install]\nWantedBy=basic.target\n")
AGENT_STOPS = "journalctl --no-pager -o cat -u mcagent | grep -c ^Stopped"
WITNESSES = """
cd /run/systemd/system
tee a.service >b.service <<'END'
[Service]
Type=oneshot
RemainAfterExit=yes
Environment=WORD=old
ExecStart=sh -c 'echo start %N $$WORD $$(cat /etc/app/1) >>/run/seen'
ExecReload=sh -c 'echo reload %N $$WORD $$(cat /etc/app/1) >>/run/seen'
END
systemctl daemon-reload; systemctl start a b; : >/run/seen
"""


def configure(guest, **settings):
    lines = "".join(f"{key.replace('_', '-')}={value}\n" for key, value in settings.items())
    guest.run(f"mkdir -p /etc/mcagent/mcagent.conf.d; echo '{lines}' >$_/test.conf\n"
              "systemctl restart mcagent")


def observe(bed):
    """The deployment, the OS, and the files that the bad updates write."""
    return bed.deployment(), bed.guest.run(
        "cat /usr/lib/os-release /proc/cmdline | sed 's/ostree=[^ ]*//'; cd /etc\n"
        "find containers systemd/system -printf '%p %l\\n' | sort\n"
        "ls -d bad unhealthy /var/lib/bad 2>&1 || true\n"
        "cat machine-config-daemon/currentconfig")


def is_taken_back(bed, name, cause, boots, **fields):
    """Expects the old OS with the old files, after that many boots, and the cause on an uncordoned Node."""
    before, booted = observe(bed), bed.guest.boots
    current = bed.controller.node()["currentConfig"]
    bed.desire(name, **{**bed.streams["12"].spec, **fields})
    node = bed.controller.wait_for(
        lambda node: f"{name} is held" in str(node["reason"]) and not node.cordoned, "the hold",
        (boots + 1) * BOOT_SECONDS)

    assert (node["state"], node["currentConfig"]) == ("Degraded", current) and cause in node["reason"]
    assert (bed.guest.boots - booted, observe(bed)) == (boots, before)
    assert "boot_counter" not in bed.guest.run("cat /boot/grub2/grubenv")


def test_a_host_with_the_snippet_and_a_panic_argument_gets_no_warning(bed):
    bed.wait_until_done(FIRST_CONFIG)
    bed.controller.automatic = ("drain", "uncordon")
    assert bed.status()["warnings"] == []
    bed.guest.run(CHECK)
    configure(bed.guest, health_timeout_s=10)


def test_a_policy_s_actions_happen_once_with_no_drain_even_a_restart_of_the_agent(bed):
    guest = bed.guest
    guest.run(WITNESSES)
    before, stops = bed.disruptions(), int(guest.run(AGENT_STOPS))
    files = [file(f"/etc/app/{name}", "new") for name in "123"]
    dropins = [{"name": "word.conf", "contents": "[Service]\nEnvironment=WORD=new\n"}]

    with Operator(bed.cluster) as operator:
        operator.edit({"/etc/app": ["Restart mcagent.service", "Reload a.service", "Restart b.service"],
                       "/etc/app/3": ["Restart coreos-update-ca-trust.service", "Reload a.service"],
                       "b.service": ["Restart b.service"]})
        operator.accept()
        bed.desire("rendered-policy", **bed.streams["12"].spec, files=files,
                   units=[{"name": "b.service", "dropins": dropins}])
        bed.wait_until_done("rendered-policy")
        assert guest.run("cat /run/seen").splitlines() == ["start b new new", "trust", "reload a old new"]
        assert guest.run(AGENT_STOPS) == str(stops + 1)

        bed.controller.set_desired(FIRST_CONFIG)
        bed.wait_until_done(FIRST_CONFIG)
    assert guest.run("cat /run/seen").splitlines()[3:] == ["start b old", "trust", "reload a old"]
    assert bed.disruptions() == before


def test_a_failing_check_takes_back_an_update_that_needed_no_reboot(bed):
    is_taken_back(bed, "rendered-reload", "10-check exits with status 1", 0,
                  files=[file(POLICY, "unhealthy")])
    assert bed.guest.run("journalctl --no-pager -o cat -u crio.service").count("Reloaded") == 2


def test_crio_is_reloaded_once_for_each_change_of_the_pinned_images(bed):
    guest, cluster = bed.guest, bed.cluster
    image = "registry.invalid/a@sha256:" + "a" * 64
    reloads = "journalctl --no-pager -o cat -u crio.service | grep -c Reloaded"
    before = int(guest.run(reloads))
    for kind, spec in (("PinnedImageSet", {"pinnedImages": [{"name": image}]}),
                       ("MachineConfigPool", {"nodeSelector": {"matchLabels": {"pins": ""}},
                                              "pinnedImageSets": [{"name": "pins"}]})):
        cluster.define(definition(API_VERSION.partition("/")[0], kind))
        cluster.request("POST", f"/apis/{API_VERSION}/{kind.lower()}s",
                        {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "pins"}, "spec": spec})
    cluster.request("PATCH", f"/api/v1/nodes/{NODE}", {"metadata": {"labels": {"pins": ""}}})
    guest.run("systemctl restart mcagent")

    wait_for(lambda: "podman is not installed" in guest.run("journalctl -u mcagent"), "a round", BOOT_SECONDS)
    guest.run(f"grep -q {image} /etc/crio/crio.conf.d/50-pinned-images")
    cluster.request("DELETE", f"/apis/{API_VERSION}/machineconfigpools/pins")
    wait_for(lambda: int(guest.run(reloads)) == before + 2, "the second reload", BOOT_SECONDS)
    assert guest.run("ls /etc/crio/crio.conf.d") == ""


@pytest.mark.skipif(not os.environ.get("MCAGENT_SOAK"), reason="part of ./run soak")
def test_an_action_that_kills_the_agent_is_not_repeated_for_ever(bed):
    bed.guest.run("printf '[Service]\\nType=oneshot\\nExecStart=systemctl kill -s KILL mcagent\\n' "
                  ">/run/systemd/system/killer.service")
    with Operator(bed.cluster) as operator:
        operator.edit({"/etc/bad": ["Restart killer.service"]})
        operator.accept()
        is_taken_back(bed, "rendered-killer", "stopped 3 times", 0, files=[file("/etc/bad", "")])
    bed.guest.run("systemctl reset-failed")


def test_a_service_that_starts_and_then_keeps_dying_does_too(bed):
    unit = {"name": "iri-registry.service", "enabled": True, "contents": CRASHING}
    is_taken_back(bed, "rendered-crash", "unit iri-registry.service keeps restarting", 0, units=[unit])
    bed.guest.run("systemctl stop iri-registry.service; systemctl reset-failed")


def test_a_failing_check_takes_back_a_stream_switch(bed):
    is_taken_back(bed, "rendered-check", "10-check exits with status 1", 2,
                  files=[*MARKS, file("/etc/unhealthy", "")], **bed.streams["13"].spec)


def test_a_config_that_breaks_the_network_is_taken_back_with_no_help_from_the_cluster(bed):
    is_taken_back(bed, "rendered-network", "the network has no default route", 2, files=MARKS,
                  units=[{"name": "systemd-networkd.service", "mask": True}])
    assert "the API server does not answer" in bed.controller.node()["reason"]


def test_a_mount_that_fails_is_taken_back_from_emergency_mode(bed):
    is_taken_back(bed, "rendered-mount", "emergency mode; var-broken.mount failed", 2, files=MARKS,
                  units=[{"name": "var-broken.mount", "enabled": True, "contents": MOUNT}])


@pytest.mark.skipif(not os.environ.get("MCAGENT_SOAK"), reason="part of ./run soak")
def test_a_boot_that_hangs_is_taken_back_at_its_deadline(bed):
    configure(bed.guest, boot_timeout_s=5)
    is_taken_back(bed, "rendered-hang", "5 s into the boot, unit mcagent.service is still starting", 2,
                  files=MARKS, units=[{"name": "hang.service", "enabled": True, "contents": HANGING}])


def test_a_kernel_that_panics_is_tried_twice_and_then_left_by_grub(bed):
    configure(bed.guest)
    bed.guest.may_panic = True
    is_taken_back(bed, "rendered-panic", "did not come up", 3, files=MARKS,
                  kernelArguments=["rdinit=/usr/bin/mount"])
    assert bed.guest.console().count("Kernel panic - not syncing: Attempted to kill init") >= 2


@pytest.mark.parametrize("name, unit", [
    ("rendered-refused", "ln -s /dev/null reboot.target"),
    ("rendered-ignored", "printf '[Unit]\\nDefaultDependencies=no\\nAllowIsolate=yes\\n' >reboot.target"),
], ids=["the request fails", "the host stays up"])
def test_a_reboot_that_does_not_happen_is_asked_for_three_times_and_never_taken_for_done(bed, name, unit):
    configure(bed.guest, reboot_timeout_s=1)
    bed.guest.run(f"cd /run/systemd/system; {unit}; systemctl daemon-reload")
    states = len(bed.controller.values("state"))
    is_taken_back(bed, name, "3 reboots were asked for", 0, files=MARKS)
    assert "Done" not in bed.controller.values("state")[states:]
    assert "staged" not in bed.guest.run("ostree admin status")
    bed.guest.run("rm -f /run/systemd/system/reboot.target /run/nologin; systemctl daemon-reload")


@pytest.fixture(scope="module")
def layered(images):
    leftovers = {"var/cache/build": "x", "etc/hostname": ""}
    return images.stream("12", images.agent, layer({"etc/crio/policies/site.json": "{}", **leftovers})).image


def test_a_layered_image_that_needs_no_reboot_is_applied_live_and_runs_after_the_next_boot(bed, layered):
    guest = bed.guest
    configure(guest)
    before = bed.drains(), guest.boots
    bed.controller.set_desired(FIRST_CONFIG, layered)
    bed.controller.wait_for(lambda node: node.settled, "Done", BOOT_SECONDS)
    assert (bed.drains(), guest.boots) == before and bed.status()["current"]["image"] == layered
    guest.run("test -e /etc/crio/policies/site.json; test ! -e /usr/etc/crio/policies/site.json")

    guest.run("systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
    wait_for(lambda: guest.boots > before[1], "the reboot", BOOT_SECONDS)
    wait_for(lambda: "Done" in guest.run("journalctl -b -u mcagent.service"), "the first pass", BOOT_SECONDS)
    guest.run("cmp /etc/crio/policies/site.json /usr/etc/crio/policies/site.json")
    assert (bed.drains(), guest.boots) == (before[0], before[1] + 1)


def test_rollback_with_the_api_down_brings_back_the_old_image(bed):
    bed.cluster.stop_apiserver()
    bed.guest.run("mcagent rollback --no-drain; test ! -e /etc/crio/policies/site.json")
    assert bed.status()["current"]["image"] == bed.streams["12"].image

    bed.cluster.start_apiserver()
    node = bed.controller.wait_for(lambda node: "rollback" in str(node["reason"]), "the hold", BOOT_SECONDS)
    assert (node["state"], node["currentImage"]) == ("Degraded", None)


def test_in_a_bare_cluster_it_takes_a_slot_evicts_reboots_uncordons_and_releases(bed, tmp_path):
    """It must be the last, since the guest leaves the module's cluster."""
    bed.controller.set_desired(FIRST_CONFIG)
    bed.wait_until_done(FIRST_CONFIG)
    roll_out_alone(bed, tmp_path)
