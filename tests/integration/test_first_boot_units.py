"""The first boot and a policy's actions, under a real systemd in a container with this machine's /usr."""

import json
import subprocess

import pytest

from beds.agent import file, machine_config, write_files, write_manifests
from beds.machine import REBOOT, boot, make_machine
from beds.node_policy import machine_configuration
from beds.openshift import FIRST_BOOT_FILE, install
from beds.plain import UNITS
from beds.process import run

pytestmark = pytest.mark.slow

FIRST_BOOT_ONLY = f"ConditionPathExists=/{FIRST_BOOT_FILE}"


def witness(name, order, install_section):
    return (f"[Unit]\n{order}\n[Service]\nType=oneshot\nRemainAfterExit=yes\n"
            f"ExecStart=/bin/sh -c 'echo {name} $(cat /etc/motd) >>/var/ran'\n[Install]\n{install_section}\n")


# With the dependencies of those in a rendered config.
OPENSHIFT_UNITS = {
    "kubelet-dependencies.target": "[Unit]\nRequires=basic.target network-online.target\n",
    "firstboot-osupdate.target": "[Unit]\nRequires=basic.target\n[Install]\nWantedBy=multi-user.target\n",
    "machine-config-daemon-pull.service": witness(
        "pull", f"{FIRST_BOOT_ONLY}\nWants=network-online.target\nAfter=network-online.target",
        "RequiredBy=machine-config-daemon-firstboot.service"),
    "machine-config-daemon-firstboot.service": witness(
        "upstream",
        f"{FIRST_BOOT_ONLY}\nAfter=machine-config-daemon-pull.service\nBefore=kubelet-dependencies.target",
        "RequiredBy=firstboot-osupdate.target"),
    "kubelet.service": witness(
        "kubelet", "Requires=kubelet-dependencies.target\nAfter=kubelet-dependencies.target",
        "WantedBy=multi-user.target"),
}
THE_END = ("[Unit]\nAfter=kubelet.service mcagent.service\nSuccessAction=exit\nFailureAction=exit\n"
           "[Service]\nType=oneshot\nExecStart=/opt/mcagent status\n[Install]\nWantedBy=multi-user.target\n")


@pytest.fixture
def machine(tmp_path):
    return make_machine(tmp_path, {**OPENSHIFT_UNITS, "the-end.service": THE_END})


def config(**spec):
    return machine_config("rendered-worker-1", files=[file("/etc/motd", "right")],
                          units=[{"name": "kubelet.service", "enabled": True}], **spec)


def test_the_kubelet_waits_through_a_kill_and_a_reboot_and_upstreams_units_do_nothing(machine):
    install(machine, config())
    killer = "etc/mcagent/health.d/kill-once"
    write_files(machine, {"etc/motd": "wrong", killer: "#!/bin/sh\n! mkdir /var/killed || kill -9 $PPID\n"})
    (machine / killer).chmod(0o755)

    assert boot(machine) == REBOOT
    assert (machine / "var/killed").exists() and (machine / FIRST_BOOT_FILE).exists()
    assert not (machine / "var/ran").exists()

    assert boot(machine) == 0
    assert (machine / "var/ran").read_text() == "kubelet right\n"
    assert not (machine / FIRST_BOOT_FILE).exists()


def test_systemd_finds_no_fault_in_the_units(machine):
    for target in "sysinit", "basic", "multi-user", "network-online", "local-fs":
        write_files(machine / UNITS, {f"{target}.target": "[Unit]\nDefaultDependencies=no\n"})
    done = subprocess.run(["systemd-analyze", "verify", f"--root={machine}", "--man=no",
                           "--recursive-errors=no", "mcagent-firstboot.service"],
                          capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_refusal_lets_the_kubelet_start(machine):
    install(machine, config(kernelArguments=["nosmt"]))
    assert boot(machine) == 0
    assert (machine / "var/ran").read_text() == "kubelet right\n"
    assert (machine / f"{FIRST_BOOT_FILE}.bak").exists()


def test_no_action_is_lost_on_a_unit_that_is_just_starting_or_no_longer_loads(machine):
    lasting = "[Service]\nType=oneshot\nRemainAfterExit=yes\n"
    write_files(machine / UNITS, {
        "slow.service": f"{lasting}ExecStart=sh -c 'until test -e /etc/slow; do sleep 0.1; done; sleep 2'\n"
                        "ExecReload=sh -c 'echo reload >>/var/ran'\n",
        "app.service": f"{lasting}ExecStart=true\n",
        "the-end.service": THE_END.replace("/opt/mcagent status", "sh /opt/updates")})
    write_files(machine, {"opt/updates": """
        systemctl start app; systemctl start --no-block slow
        for each in slow app; do /opt/mcagent --once --apply --json --from /opt/$each >/var/$each; done
        true"""})
    policy = machine_configuration({"/etc/slow": ["Reload slow.service"],
                                    "app.service": ["Restart app.service"]})
    wrong = {"name": "app.service",
             "dropins": [{"name": "wrong.conf", "contents": "[Service]\nType=simple\nExecStart=true\n"}]}
    for name, units in ("slow", []), ("app", [wrong]):
        write_manifests(machine / f"opt/{name}/all.yaml", policy,
                        machine_config("50-a", files=[file("/etc/slow", "")], units=units))
    run("systemctl", f"--root={machine}", "disable", "mcagent.service", "kubelet.service")

    assert boot(machine) == 0
    slow, app = (json.loads((machine / "var" / name).read_text()) for name in ("slow", "app"))
    assert (slow["state"], [problem["code"] for problem in app["problems"]]) == (
        "Done", ["ServiceActionFailed"])
    assert (machine / "var/ran").read_text() == "reload\n"
    assert not (machine / UNITS / "app.service.d/wrong.conf").exists()
