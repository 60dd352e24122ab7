"""What holds an update that reboots: windows, on a clock that the test sets, and the real logind's locks."""

import signal
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone

import pytest

from beds.agent import Agent, file, machine_config, write_files, write_manifests
from beds.clock import Clock
from beds.images import layer, os_tree, push_image
from beds.kube_host import HARMLESS_FILE
from beds.logind import Logind
from beds.os_host import version_of

SETTINGS = "etc/mcagent/mcagent.conf"
BERLIN = "quiet-period-ms=50\nreboot-windows=Sat 02:00-05:00\ntime-zone=Europe/Berlin\n"
OPENS = "2024-01-06T01:00:00Z"
WINDOW = "the reboot window that opens on Sat 2024-01-06 at 02:00 CET"


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path / "clock")


@pytest.fixture
def logind(tmp_path_factory):
    with Logind(tmp_path_factory.mktemp("logind")) as bed:
        yield bed


def far_window():
    return f"reboot-windows={(datetime.now(timezone.utc) + timedelta(days=3)):%a}\n"


def want(manifests, text, *files, **spec):
    config = machine_config("50-example", files=[file("/etc/example", text), *files], **spec)
    return write_manifests(manifests / "example.yaml", config)


def applied(tree):
    path = tree / "etc/example"
    return path.read_text() if path.exists() else None


def wait_for_status(agent, service, **wanted):
    def reached():
        report = agent.status()
        return wanted.items() <= report.items() and report
    return service.wait_for(reached, str(wanted))


def test_the_service_sleeps_until_the_window_and_applies_the_newest_target(agent, tree, manifests, clock):
    write_files(tree, {SETTINGS: BERLIN})
    clock.set(OPENS, 86400)
    want(manifests, "one")
    with agent.service("--from", manifests, env=clock.env) as service:
        first = wait_for_status(agent, service, state="Working", phase="wait", waitReason="window",
                                waitingFor=WINDOW, waitingUntil=OPENS)
        assert f"the update is ready, and waits for {WINDOW}." in agent.run("status").stdout
        service.wait_for(lambda: f"waiting for {WINDOW}" in service.log(), "the journal")

        want(manifests, "two")
        service.wait_for(lambda: agent.status()["desired"] != first["desired"], "the newer target")
        wait_for_status(agent, service, waitReason="window")
        assert applied(tree) is None

        # The kernel knows nothing of this jump, so the service is told.
        clock.set(OPENS, 3)
        service.process.send_signal(signal.SIGHUP)
        wait_for_status(agent, service, state="Done", waitReason=None, waitingFor=None, waitingUntil=None)
        assert applied(tree) == "two"


def test_one_pass_outside_the_window_says_so_and_only_a_reboot_is_held(agent, tree, manifests):
    agent.apply(want(manifests, "old"))
    agent.apply(want(manifests, "current"))
    write_files(tree, {SETTINGS: far_window()})

    source = want(manifests, "new")
    assert "It would wait for the reboot window that opens on" in agent.run("--once", "--from", source).stdout
    planned, made = agent.plan(source).json, agent.apply(source).json
    assert (planned["state"], made["state"]) == ("Pending", "Working") and applied(tree) == "current"
    assert planned["waitReason"] == made["waitReason"] == "window"
    assert made["waitingUntil"].endswith("T00:00:00Z")

    assert agent.plan(want(manifests, "current")).json["waitingFor"] is None
    assert agent.apply(source).json["waitingFor"] is None
    agent.run("rollback", "--yes")
    assert applied(tree) == "old"

    report = agent.apply(want(manifests, "old", file(HARMLESS_FILE, "{}"))).json
    assert report["state"] == "Done" and (tree / HARMLESS_FILE[1:]).exists()
    assert agent.apply(want(manifests, "by hand"), "--no-reboot").json["phase"] == "activate"


def test_an_os_waits_staged_and_is_not_pulled_again(sysroot, registry, manifests):
    agent, booted = Agent(sysroot.path), sysroot.default
    write_files(booted, {SETTINGS: far_window()})
    source = want(manifests, "new", osImageURL=push_image(registry, "os", [layer(os_tree("2"))]))
    assert agent.apply(source).json["waitReason"] == "window"
    assert sysroot.default == booted and applied(booted) is None

    registry.stop()
    (booted / SETTINGS).unlink()
    assert agent.apply(source).json["state"] == "Done"
    assert version_of(sysroot.default) == "2" and applied(sysroot.default) == "new"


@pytest.mark.parametrize("line, words", [("time-zone=Europe/Berln", "timedatectl list-timezones"),
                                         ("reboot-windows=Sat 2-5", "not a span of time")])
def test_a_faulty_setting_is_refused_and_lets_no_running_service_reboot(agent, tree, manifests, line, words):
    write_files(tree, {SETTINGS: "quiet-period-ms=50\n"})
    with agent.service("--from", manifests) as service:
        service.wait_for(lambda: "no config has been applied" in service.log(), "the first pass")
        write_files(tree, {SETTINGS: f"reboot-windows=00:00-23:59\n{line}\n"})
        want(manifests, "new")
        report = wait_for_status(agent, service, waitReason="window", waitingUntil=None)
        assert "put right" in report["waitingFor"]
    [problem] = agent.plan(manifests, expect=1).json["problems"]
    assert "mcagent.conf:2: " in problem["message"] and words in problem["message"]
    assert applied(tree) is None


def test_a_window_that_closes_during_the_drain_gives_the_node_back_until_the_next(host, clock):
    controller, agent = host.controller, host.agent
    # Not so far off that the server's certificate would have expired.
    end = datetime.now(timezone.utc) + timedelta(hours=4)
    closes = f"{end:%FT%H:00:00Z}"
    write_files(agent.root, {SETTINGS: f"reboot-windows={end - timedelta(hours=2):%H}:00-{end:%H}:00\n"})
    clock.set(closes, 3600)
    with agent.service(*host.options(), env=clock.env) as service:
        host.settle_on(host.create_config("old"))
        controller.automatic = ("uncordon",)
        new = host.create_config("new")
        controller.set_desired(new)
        controller.wait_for_request(f"drain-{new}")
        controller.cordon()
        wait_for_status(agent, service, phase="drain", waitReason=None, waitingUntil=closes)

        clock.set(closes, 3)
        service.process.send_signal(signal.SIGHUP)
        controller.wait_for(lambda node: not node.cordoned, "the uncordon")
        report = wait_for_status(agent, service, state="Working", waitReason="window")
        assert host.read() == "old"

        controller.automatic = ("drain", "uncordon")
        clock.set(report["waitingUntil"], -60)
        service.process.send_signal(signal.SIGHUP)
        controller.wait_until_settled()
        assert host.read() == "new"


def test_waits_for_just_the_locks_that_block_a_shutdown(agent, tree, manifests, logind, monkeypatch):
    write_files(tree, {SETTINGS: "quiet-period-ms=50\n"})
    monkeypatch.setenv(*next(iter(logind.env.items())))
    report = agent.apply(want(manifests, "no logind")).json
    assert (report["state"], report["warnings"]) == ("Done", [])

    logind.start()
    with logind.lock("kubelet", mode="delay"), logind.lock("player", what="sleep"), ExitStack() as backup:
        assert agent.apply(want(manifests, "old")).json["state"] == "Done"
        backup.enter_context(logind.lock("backup", "nightly\ndump", what="sleep:shutdown"))
        assert agent.plan(want(manifests, "new")).json["waitReason"] == "inhibitor"

        with agent.service("--from", manifests) as service:
            words = wait_for_status(agent, service, waitReason="inhibitor")["waitingFor"]
            assert words.startswith("the inhibitor lock of backup (process ")
            assert words.endswith("dump)") and "\n" not in words
            with logind.lock("burner"):
                service.wait_for(lambda: agent.status()["waitingFor"].endswith("and 1 more"), "both")
                backup.close()
                service.wait_for(lambda: agent.status()["waitingFor"].endswith("busy)"), "the other")
                assert applied(tree) == "old"
            wait_for_status(agent, service, state="Done")
            assert applied(tree) == "new"

    with logind.lock("backup"):
        agent.run("rollback", "--yes")
        assert applied(tree) == "old"


def test_a_lock_that_is_taken_during_the_drain_holds_the_commit(host, logind):
    controller = host.controller
    logind.start()
    with host.agent.service(*host.options(), env=logind.env) as service:
        host.settle_on(host.create_config("old"))
        controller.automatic = ("uncordon",)
        new = host.create_config("new")
        controller.set_desired(new)
        controller.wait_for_request(f"drain-{new}")
        with logind.lock("backup"):
            controller.answer(f"drain-{new}")
            wait_for_status(host.agent, service, waitReason="inhibitor")
            controller.wait_for(lambda node: not node.cordoned, "the uncordon")
            assert host.read() == "old"
            controller.automatic = ("drain", "uncordon")
        controller.wait_until_settled()
        assert host.read() == "new"
