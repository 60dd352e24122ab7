"""What people read: the status, status --watch, and the plan."""

import json
import os
import pty
import random
import re
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from beds.agent import (RUN_SECONDS, Agent, check_sanitizers, environment, file, machine_config, write_files,
                        write_manifests)
from beds.images import layer, os_tree, push_image
from beds.plain import apply, source_of
from beds.process import Daemon, wait_for
from beds.relay import Relay

MIB = 1 << 20


def want(manifests, text, **entry):
    return write_manifests(manifests / "a.yaml",
                           machine_config("a", files=[file("/etc/motd", text, **entry)]))


def lines(agent):
    return agent.run("status").stdout.splitlines()


def test_status_opens_with_the_verdict_and_ends_with_what_to_do(agent, tree, manifests):
    assert lines(agent)[-1].startswith("To do: put a manifest in /etc/mcagent/manifests.d")

    current = agent.apply(want(manifests, "one")).json["current"]["config"]
    done = lines(agent)
    assert done[:4] == ["Done: no update is under way.", "", f"Current: {current}", "Service: not running"]
    assert re.fullmatch("Last:    .*: verified, 1 change, outage .* s", done[4]) and len(done) == 5

    agent.run("pause")
    desired = agent.apply(want(manifests, "two")).json["desired"]["config"]
    waiting = lines(agent)
    assert waiting[0] == "Working: the update is ready, and waits for `mcagent resume`."
    assert {f"Desired: {desired}", "  ~ file /etc/motd (contents)"} < set(waiting)
    assert waiting[-1] == "To do: run `mcagent resume`."

    agent.run("resume")
    assert agent.status()["advice"].startswith("run `systemctl start mcagent`")
    agent.apply(manifests, "--no-reboot")
    assert lines(agent)[-1] == "To do: reboot, to finish the update."
    agent.apply(manifests)
    agent.run("rollback")

    with agent.service("--from", manifests) as service:
        service.wait_for(lambda: agent.status()["problems"], "the hold")
        assert lines(agent)[0] == "Degraded: 1 problem." and "`mcagent retry`" in lines(agent)[-1]
        want(manifests, "three", user={"name": "nobody-here"})
        service.wait_for(lambda: "[UnknownAccount]" in lines(agent)[-2], "the refusal")
        assert "Service: running" in lines(agent) and "recovers by itself" in lines(agent)[-1]
    assert agent.status()["serviceRunning"] is False


@pytest.mark.parametrize("files", [{"manifests.d/a.yaml": json.dumps(machine_config("a"))},
                                   {"mcagent.conf": "kubeconfig=/etc/kubeconfig\n"}],
                         ids=["manifest", "cluster"])
def test_a_new_host_that_has_a_source_is_told_to_start_the_service(agent, tree, files):
    assert "`systemctl start mcagent`" in agent.status()["advice"]
    write_files(tree / "etc/mcagent", files)
    assert agent.status()["advice"].startswith("run `systemctl start mcagent`")


def test_status_fits_a_screen_however_many_changes_there_are(agent):
    agent.run("pause")
    agent.apply(source_of(agent, machine_config("a", files=[file(f"/etc/f{n}", "") for n in range(300)])))
    assert "  and 290 more" in lines(agent) and len(lines(agent)) <= 24


@contextmanager
def watching(agent, *options):
    log = agent.root.with_name(f"watch{len(options)}.log")
    watcher = Daemon(agent.command("status", "--watch", *options), log, environment())
    try:
        watcher.wait_for(watcher.log, "the first status")
        yield watcher
    finally:
        status = watcher.stop()
    check_sanitizers(watcher.log())
    assert status == 0


@pytest.mark.parametrize("name", ["mcagent.conf", "mcagent.conf.d/a.conf"])
def test_status_shows_the_settings_that_keep_the_service_from_starting(agent, tree, manifests, name):
    agent.apply(want(manifests, "one"))
    write_files(tree / "etc/mcagent", {name: "reboot=nope\n"})
    report = agent.run("status", "--json")
    assert (report.json["state"], report.codes) == ("Degraded", ["InvalidSettings"])
    assert "settings" in report.json["advice"] and "`systemctl restart mcagent`" in report.json["advice"]

    text = agent.run("status")
    verdict, *_, problem, advice = text.stdout.splitlines()
    assert (verdict, advice, text.stderr) == ("Degraded: 1 problem.", f"To do: {report.json['advice']}.", "")
    assert f"{name}:1: reboot: " in problem

    with watching(agent) as watcher:
        write_files(tree / "etc/mcagent", {name: "reboot=no\n"})
        watcher.wait_for(lambda: " Done: " in watcher.log(), "the cure")


def test_status_says_why_the_service_could_not_start_until_it_has(agent, manifests, tmp_path):
    with watching(agent) as watcher:
        agent.run("--kubeconfig", tmp_path / "lost", "--node-name", "a", expect=1)
        watcher.wait_for(lambda: "the service last failed" in watcher.log(), "the warning")
    [warning] = agent.status()["warnings"]
    assert "the service last failed" in warning and str(tmp_path / "lost") in warning
    with agent.service("--from", want(manifests, "one")) as service:
        service.wait_for(lambda: agent.status()["current"]["config"], "the update")
        assert agent.status()["warnings"] == []


def test_watch_follows_an_update_from_before_there_is_any_state(agent, manifests):
    with watching(agent) as text, watching(agent, "--json") as data:
        agent.run("pause")
        config = agent.apply(want(manifests, "one")).json["desired"]["config"]
        text.wait_for(lambda: "waits for `mcagent resume`" in text.log(), "the wait")
        data.wait_for(lambda: '"phase":"wait"' in data.log(), "the wait")
        agent.run("resume")
        agent.apply(manifests)
        text.wait_for(lambda: text.log().endswith(" Done: no update is under way.\n"), "the end")
        data.wait_for(lambda: '"result":"verified"' in data.log(), "the end")

    assert f" Update to {config}:\n  + file /etc/motd\n" in text.log()
    assert text.log().count(f" Update to {config}: verified, 1 change") == 1
    reports = [json.loads(line) for line in data.log().splitlines()]
    assert all(one != other for one, other in zip(reports, reports[1:]))
    assert (reports[0]["current"]["config"], reports[-1]["current"]["config"]) == (None, config)


def test_watch_and_systemd_are_told_how_far_a_pull_has_come(sysroot, registry, manifests):
    agent = Agent(sysroot.path)
    image = push_image(registry, "os", [layer({**os_tree("1"), "usr/big": random.randbytes(3 * MIB)})])
    with Relay(registry.port) as relay, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        manager.settimeout(RUN_SECONDS)
        sysroot.allow_http(relay.host)
        relay.allow(MIB)
        config = machine_config("a", osImageURL=image.replace(registry.host, relay.host))
        with watching(agent) as watcher, agent.service(
                "--from", write_manifests(manifests / "a.yaml", config),
                env={"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode()}) as service:
            while not re.fullmatch(r"STATUS=Working .*: prepare, pulled \d+%", manager.recv(4096).decode()):
                pass
            watcher.wait_for(lambda: f"Pulling {relay.host}/os" in watcher.log(), "the pull")
            assert "pulled" not in service.log()


def test_watch_sleeps_with_no_timeout(agent, manifests):
    agent.apply(want(manifests, "one"))
    with watching(agent) as watcher:
        def sleeping():
            """In poll(), whose third argument is the timeout; or in ppoll(), where it points to one."""
            call = Path(f"/proc/{watcher.process.pid}/syscall").read_text().split()
            return len(call) > 3 and call[3] in ("0xffffffff", "0xffffffffffffffff", "0x0") and call

        before = wait_for(sleeping, "a sleep with no end")
        shown = watcher.log()
        agent.apply(manifests)
        assert wait_for(sleeping, "a sleep with no end") == before and watcher.log() == shown


def test_watch_ends_with_its_reader(agent):
    command = agent.command("status", "-w")
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as watcher:
        assert any(line.startswith(b"To do") for line in watcher.stdout)
        watcher.stdout.close()
        assert watcher.wait(RUN_SECONDS) == 0


@pytest.fixture
def pending(agent):
    apply(agent, files=[file("/etc/changed", "old\n"), file("/etc/removed", "")])
    config = machine_config("50-test", files=[file("/etc/added", ""), file("/etc/changed", "new\n")])
    return "--once", "--diff", "--from", source_of(agent, config)


def test_the_plan_marks_each_change_and_counts_them(agent, pending):
    text = agent.run(*pending).stdout
    assert re.findall(r"^  ([-+~]) file (\S+)", text, re.M) == [
        ("+", "/etc/added"), ("~", "/etc/changed"), ("-", "/etc/removed")]
    assert "\n      -old\n      +new\n" in text
    assert text.endswith("\nPlan: 1 to add, 1 to change, 1 to remove.\n"
                         "Pending: 3 changes to make with --apply.\n")


def on_terminal(command, **variables):
    env = {name: value for name, value in environment().items() if name != "NO_COLOR"} | variables
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=terminal, stderr=terminal,
                          env=env) as process:
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    return shown.decode().replace("\r\n", "\n")


def test_colour_is_for_a_terminal_that_wants_it(agent, tree, pending, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    write_files(tree, {"var/lib/mcagent/paused": ""})
    for words in pending, ["status"], ["history"]:
        plain, command = agent.run(*words).stdout, agent.command(*words)
        coloured = on_terminal(command, NO_COLOR="")
        assert "\033" not in plain and coloured != plain == re.sub("\033\\[\\d+m", "", coloured)
        assert on_terminal(command, NO_COLOR="1") == on_terminal(command, TERM="dumb") == plain
        assert "\033" not in on_terminal([*command, "--json"])
    assert "\033[32m  +\033[0m file /etc/added" in on_terminal(agent.command(*pending))


@pytest.mark.parametrize("words, complaint", [
    ("--once --apply --with a", "--with is for a dry run"),
    ("--with a", "--with is for a dry run"),
    ("--once --apply --against a", "--against is for a dry run"),
    ("rollback --dry-run --against a", "--against is for a dry run"),
    ("history --watch", "--watch goes with status"),
    ("status --watch --pool worker", "not a --pool"),
    ("--once --from - --against -", "only once"),
    ("histroy", "did you mean history?"),
])
def test_wrong_usage_is_named(agent, words, complaint):
    assert complaint in agent.run(*words.split(), expect=2).stderr
