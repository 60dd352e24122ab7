"""The service notices drift by itself, and reports or repairs it."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from beds.agent import file, machine_config, write_files
from beds.kube_host import DRAINING_FILE
from beds.plain import KEYS, UNITS, service, source_of, visible

FORCE = "run/machine-config-daemon-force"
DROPIN = f"{UNITS}/on.service.d/10.conf"
CONFIG = machine_config(
    "50-test", files=[file("/etc/site/deep/conf", "managed")],
    directories=[{"path": "/srv/data", "mode": 0o750}],
    links=[{"path": "/etc/site/link", "target": "deep/conf"}],
    units=[{"name": "on.service", "contents": service(), "enabled": True,
            "dropins": [{"name": "10.conf", "contents": "[Service]\n"}]},
           {"name": "off.service", "contents": service(), "enabled": False}],
    users=[{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 A"], "passwordHash": "$6$managed"}])


def edit(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


def relink(target):
    return lambda path: (path.unlink(missing_ok=True), path.symlink_to(target))


# The path, how it drifts, how it is put right, and what the problem says.
DRIFTS = {
    "content": ("etc/site/deep/conf", edit("managed", "edited"), edit("edited", "managed"), "contents"),
    "mode": ("etc/site/deep/conf", lambda path: path.chmod(0o666), lambda path: path.chmod(0o644), "mode"),
    "owner": ("srv/data", lambda path: os.chown(path, 1000, 0), lambda path: os.chown(path, 0, 0), "owner"),
    "link": ("etc/site/link", relink("elsewhere"), relink("deep/conf"), "target"),
    "parent": ("etc/site/deep", lambda path: path.rename(path.with_name("moved")),
               lambda path: path.with_name("moved").rename(path), "/etc/site/deep/conf"),
    "disabled": (f"{UNITS}/multi-user.target.wants/on.service", Path.unlink, relink(f"/{UNITS}/on.service"),
                 "on.service"),
    "enabled": (f"{UNITS}/multi-user.target.wants/off.service", relink(f"/{UNITS}/off.service"), Path.unlink,
                "off.service"),
    "keys": (f"home/core/{KEYS}", edit(" A", " B"), edit(" B", " A"), "SSH keys"),
    "password": ("etc/shadow", edit("$managed", "$other"), edit("$other", "$managed"), "password"),
}


def wait_for_state(agent, daemon, state):
    return daemon.wait_for(lambda: (report := agent.status())["state"] == state and report, state)


@contextmanager
def watching(agent, response="report"):
    """The service, once it has nothing left to do, so that only a watch can wake it."""
    write_files(agent.root, {"etc/mcagent/mcagent.conf": f"quiet-period-ms=50\ndrift={response}\n"})
    source = source_of(agent, CONFIG)
    agent.apply(source)
    with agent.service("--from", source) as daemon:
        daemon.wait_for(lambda: "Done" in daemon.log(), "its first pass")
        yield daemon


@pytest.mark.parametrize("path, spoil, mend, said", DRIFTS.values(), ids=DRIFTS)
def test_drift_is_reported_until_it_is_put_right(agent, tree, path, spoil, mend, said):
    with watching(agent) as daemon:
        spoil(tree / path)
        [problem] = wait_for_state(agent, daemon, "Degraded")["problems"]
        assert problem["code"] == "ConfigDrift" and said in problem["message"]
        mend(tree / path)
        wait_for_state(agent, daemon, "Done")


@pytest.mark.slow
def test_each_kind_is_repaired_and_watched_again_afterwards(agent, tree):
    def managed():
        try:
            return {name: entry for name, entry in visible(tree).items() if "moved" not in name}
        except FileNotFoundError:
            return None

    with watching(agent, "repair") as daemon:
        intact = managed()
        for name in *DRIFTS, "content":
            DRIFTS[name][1](tree / DRIFTS[name][0])
            daemon.wait_for(lambda: managed() == intact and agent.status()["state"] == "Done", name)
    assert (tree / "var/lib/mcagent/drifted/etc/site/deep/conf.drifted").read_text() == "edited"


def test_drift_is_noticed_when_its_event_is_lost_in_an_overflow(agent, tree):
    capacity = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with watching(agent) as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        noise = [tree / f"etc/site/deep/noise-{number}" for number in range(2)]
        for number in range(capacity + 1):
            noise[number % 2].touch()
        (tree / "etc/site/deep/conf").write_text("edited")
        daemon.process.send_signal(signal.SIGCONT)
        wait_for_state(agent, daemon, "Degraded")


def test_a_file_that_never_stops_changing_is_reported_all_the_same(agent, tree):
    def edited_and_degraded():
        (tree / "etc/site/deep/conf").write_text("edited")
        return "Degraded" in daemon.log()

    with watching(agent) as daemon:
        while not edited_and_degraded():
            assert daemon.process.poll() is None


def test_the_force_file_has_an_edited_drop_in_rewritten_and_is_used_up(agent, tree):
    with watching(agent) as daemon:
        (tree / DROPIN).write_text("edited")
        wait_for_state(agent, daemon, "Degraded")
        for _ in "with drift", "without":
            write_files(tree, {FORCE: ""})
            daemon.wait_for(lambda: not (tree / FORCE).exists() and agent.status()["state"] == "Done", "Done")
            assert (tree / DROPIN).read_text() == "[Service]\n"


def test_on_a_cluster_a_repair_asks_for_no_drain(host, tree):
    write_files(tree, {"etc/mcagent/mcagent.conf": "quiet-period-ms=50\ndrift=repair\n"})
    with host.settled_service() as daemon:
        start = len(host.controller.changes())
        (tree / DRAINING_FILE.lstrip("/")).write_text("edited")
        daemon.wait_for(lambda: host.read() == "old" and host.agent.status()["state"] == "Done", "the repair")
        host.controller.wait_until_settled()
    assert not any("desiredDrain" in change for change in host.controller.changes()[start:])


def test_a_current_config_that_the_cluster_has_lost_is_taken_from_the_disk(host, tree):
    old = host.config_name("old")
    with host.settled_service():
        pass
    host.cluster.request("DELETE", f"/apis/machineconfiguration.openshift.io/v1/machineconfigs/{old}")

    with host.service() as daemon:
        daemon.wait_for(lambda: "the host's own copy is used" in daemon.log(), "the warning")
        assert host.agent.status()["state"] == "Done"
        host.controller.set_desired(host.config_name("new"))
        assert "ConfigNotFound" in host.controller.wait_for_state("Degraded")["reason"]
        host.settle_on(host.create_config("new"))
    assert host.read() == "new"
