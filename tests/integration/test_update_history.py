"""mcagent history."""

import errno
import json
import re
from datetime import datetime

import pytest

from beds.agent import Agent, file, machine_config, write_files, write_manifests
from beds.images import layer, os_tree, push_image
from beds.intercept import interceptor_fixture  # noqa: F401
from beds.kube_host import HARMLESS_FILE
from beds.os_host import OsHost
from beds.plain import STATE, apply, source_of
from beds.soak import SOAK
from beds.sweep import FAULTS, Bench, spread

HISTORY = f"{STATE}/history.json"
CHECK = "etc/mcagent/health.d/check"


def motd(agent, text):
    return source_of(agent, machine_config("50-test", files=[file("/etc/motd", text)]))


def history(agent):
    return agent.run("history", "--json").json["updates"]


def outline(agent):
    return [(update["cause"], update["result"]) for update in history(agent)]


def test_an_update_is_recorded_with_its_changes_and_cost_and_no_secret(agent, tree):
    assert agent.run("history").stdout == "No update has been recorded.\n"
    first = apply(agent, files=[file("/etc/motd", "hunter2")],
                  users=[{"name": "core", "passwordHash": "$6$hunter2"}]).json
    second = apply(agent, files=[file("/etc/motd", "hunter2"), file(HARMLESS_FILE, "hunter2")],
                   users=[{"name": "core", "passwordHash": "$6$hunter2"}]).json

    one, two = history(agent)
    assert [one["changes"], two["changes"]] == [first["changes"], second["changes"]]
    assert [one["from"]["config"], one["to"], two["to"]["config"]] == [
        None, two["from"], second["current"]["config"]]
    assert one["disruption"] == ["Drain", "Reboot"] and one["outageMs"] > 0
    assert (two["disruption"], two["outageMs"], two["result"]) == ([], 0, "verified")
    assert abs(datetime.fromisoformat(two["ended"]).timestamp() - (tree / HISTORY).stat().st_mtime) < 60
    assert agent.status()["lastUpdate"] == two

    text = agent.run("history").stdout
    assert re.match(r"\d{4}-\d\d-\d\d \S+ \S+: verified, 2 changes, outage ", text)
    assert ("verified, 1 change, no outage\nCause:   the source wanted another config\n"
            f"From:    {one['to']['config']}\n") in text
    assert "hunter2" not in text + (tree / HISTORY).read_text()


def test_each_cause_and_result_is_told_apart(agent, tree):
    write_files(tree, {CHECK: '#!/bin/sh\n! grep -qs bad "$MCAGENT_ROOT/etc/motd"\n'})
    (tree / CHECK).chmod(0o755)
    agent.apply(motd(agent, "good"))
    (tree / "etc/motd").write_text("edited")
    agent.apply(motd(agent, "good"))
    agent.apply(motd(agent, "bad"), expect=1)
    agent.apply(motd(agent, "bad"), expect=1)
    agent.run("retry")
    agent.apply(motd(agent, "bad"), expect=1)
    agent.run("pause")
    agent.apply(motd(agent, "never"))
    agent.apply(motd(agent, "better"))
    agent.run("resume")
    agent.apply(motd(agent, "better"))
    agent.run("rollback")

    assert outline(agent) == [("config", "verified"), ("drift", "verified"), ("config", "rolledBack"),
                              ("retry", "rolledBack"), ("config", "superseded"), ("config", "verified"),
                              ("rollback", "verified")]
    updates = history(agent)
    assert [problem["code"] for problem in updates[2]["problems"]] == ["HealthCheckFailed"]
    assert updates[-1]["to"] == updates[0]["to"] and updates[4]["to"] != updates[5]["to"]
    assert json.loads((tree / HISTORY).read_text()) == {"format": 1, "updates": updates}


def test_a_failure_that_repeats_is_one_entry_and_a_moved_tag_is_a_cause(sysroot, registry, manifests):
    host = OsHost(sysroot, manifests)
    push_image(registry, "os", [layer(os_tree("1"))], tag="stable")
    host.apply(osImageURL=f"{registry.host}/os:stable")
    push_image(registry, "os", [layer(os_tree("2"))], tag="stable")
    host.apply(osImageURL=f"{registry.host}/os:stable")
    for _ in range(3):
        host.refuse("ImagePullFailed", osImageURL=f"{registry.host}/os@sha256:{'0' * 64}")

    assert outline(host.agent) == [("config", "verified"), ("tag", "verified"), ("config", "failed")]
    assert history(host.agent)[-1]["tries"] == 3 and "failed 3 times" in host.agent.run("history").stdout


def test_it_is_bounded_and_keeps_what_a_newer_release_added(agent, tree):
    apply(agent)
    [update] = history(agent)
    old = [update | {"id": str(number), "novelty": True, "cause": "whim"} for number in range(99)]
    (tree / HISTORY).write_text(json.dumps({"format": 1, "updates": [*old, update]}))
    apply(agent, files=[file(f"/etc/{'long' * 60}/{'er' * 100}/{number}", "") for number in range(250)])

    stored = json.loads((tree / HISTORY).read_text())["updates"]
    assert stored[:-1] == [*old[1:], update] and outline(agent)[0] == ("unknown", "verified")
    assert (stored[-1]["changeCount"], len(stored[-1]["changes"])) == (250, 20)
    assert len(json.dumps(stored[-1])) < 8192 and "  and 230 more\n" in agent.run("history").stdout


@pytest.mark.parametrize("spoil, kept", [
    (lambda path: path.write_text('{"format": 1, "upd'), False),
    (lambda path: path.write_text('{"format": 2}'), True),
    (lambda path: path.unlink() or path.mkdir(), True),
], ids=["damaged", "newer", "unwritable"])
def test_a_bad_history_fails_no_update(agent, tree, spoil, kept):
    agent.apply(motd(agent, "one"))
    spoil(tree / HISTORY)
    before = (tree / HISTORY).stat()
    assert "earlier updates are not shown" in agent.run("history").stderr

    result = agent.apply(motd(agent, "two"))
    assert result.json["state"] == "Done" and "history" in result.stderr
    assert history(agent)[-1]["to"]["config"] == result.json["current"]["config"]
    assert ((tree / HISTORY).stat().st_mtime_ns == before.st_mtime_ns) == kept


def test_an_update_that_a_release_without_a_history_began_is_recorded(agent, tree):
    source = motd(agent, "one")
    agent.apply(source, "--no-reboot")
    state = json.loads((tree / STATE / "state.json").read_text())
    del state["update"], state["lastUpdate"]
    (tree / STATE / "state.json").write_text(json.dumps(state))

    agent.apply(source)
    assert outline(agent) == [("unknown", "verified")] and history(agent)[0]["changeCount"] == 1


def test_an_update_that_is_superseded_in_its_drain_is_recorded(agent, tree):
    agent.run("pause")
    agent.apply(motd(agent, "never"))
    state = json.loads((tree / STATE / "state.json").read_text())
    (tree / STATE / "state.json").write_text(json.dumps(state | {"phase": "drain", "drain": True}))
    agent.run("resume")

    agent.apply(motd(agent, "better"))
    assert outline(agent) == [("config", "superseded"), ("config", "verified")]


def test_it_is_shown_although_the_state_is_unreadable(agent, tree):
    agent.apply(motd(agent, "one"))
    (tree / STATE / "state.json").write_text('{"format": 2}')
    assert outline(agent) == [("config", "verified")]


def list_verified(updates):
    return [update["to"]["config"] for update in updates if update["result"] == "verified"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", [FAULTS["kill"], FAULTS["ENOSPC"]], ids=["kill", "ENOSPC"])
def test_it_is_whole_after_a_fault_at_any_instant(interceptor, tree, tmp_path, fault):
    agent, bench = Agent(tree), Bench(interceptor, tree)
    sources = [write_manifests(tmp_path / f"{text}.yaml",
                               machine_config("a", files=[file(HARMLESS_FILE, text)]))
               for text in ("one", "two", "three")]
    names = [agent.plan(source).json["desired"]["config"] for source in sources]
    update = "--once", "--apply", "--json", "--from", sources[1]
    agent.apply(sources[0])
    bench.save("start")
    calls = bench.trace(*update)

    # From the write that ends the update to the one that replaces the history.
    renames = [point for point, call in enumerate(calls) if call.startswith("rename") and STATE in call]
    filed = next(point for point in renames if calls[point].endswith("history.json"))
    ended = renames[renames.index(filed) - 1]
    points = range(len(calls)) if SOAK else [*spread(range(ended), 3), *range(ended, filed + 2)]
    for point in points:
        bench.restore("start")
        result = bench.interrupt(calls, point, fault, *update)
        if fault.verdict == errno.ENOSPC and ended + 1 < point:
            assert result.returncode == 0, calls[point]

        seen = agent.run("history", "--json").json
        assert seen["warnings"] == []
        assert list_verified(seen["updates"])[-1] == agent.status()["current"]["config"], calls[point]

        agent.run(*update)
        agent.apply(sources[2])
        stored = json.loads((tree / HISTORY).read_text())["updates"]
        assert list_verified(stored) == names, calls[point]
