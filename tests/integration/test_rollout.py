"""rollout=self, against the real API server, under the shipped definitions, rights and admission policy."""

import http.client
import itertools
import json
import random
import re
import signal
import ssl
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone

import pytest
import yaml

from beds.agent import API_VERSION, environment, file, machine_config, write_files, write_manifests
from beds.fleet import LEASES, POLICY, POOLS, ROLE, BareCluster, Fleet, Witness
from beds.images import os_image_stream
from beds.kube import NODES, OPERATOR_NAMESPACE, PREFIX, MissingProgram
from beds.kube_host import DRAINING_FILE, HARMLESS_FILE
from beds.os_host import version_of
from beds.parts import missing, need
from beds.process import Daemon
from beds.relay import Relay
from beds.release import push_named_stream
from beds.reports import wait_for_event
from beds.soak import SOAK
from beds.sysroot import make_sysroot, remove
from beds.workloads import Workloads, controller_manager

pytestmark = pytest.mark.slow

CHECK = "/etc/mcagent/health.d/10-check"
PATIENCE = "etc/mcagent/mcagent.conf.d/patience.conf"


@pytest.fixture(name="bare", scope="module")
def bare_fixture(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bare")
    try:
        cluster = BareCluster(directory)
    except MissingProgram as error:
        missing(str(error))
    with cluster, controller_manager(cluster, directory, "disruption", "garbagecollector", "podgc"):
        yield cluster


def set_config(fleet, text, path=DRAINING_FILE, check=None):
    files = [file(path, text), *([file(CHECK, f"#!/bin/sh\n{check}\n", mode=0o755)] if check else [])]
    fleet.put(machine_config(f"50-{fleet.pool}", role=fleet.pool, files=files))


def set_bad_config(fleet):
    """Returns a function that lists the hosts on which it was tried. The file `mended` makes it good."""
    tried = fleet.directory / "tried"
    tried.touch()
    set_config(fleet, "bad", check=f'basename "$MCAGENT_ROOT" >>{tried}; test -e {fleet.directory}/mended')
    return lambda: set(tried.read_text().split())


def settle(fleet, *names):
    """Starts agents on new Nodes, and waits until they have a first config."""
    for name in names:
        fleet.add(name)
    set_config(fleet, "old")
    fleet.start()
    return fleet.wait_until_updated()


def having(fleet, text, path=DRAINING_FILE):
    return {name for name, member in fleet.members.items() if member.read(path) == text}


def wait_until_asking(fleet, count):
    """Until that many want a slot, and the elected agent has renewed its Lease twice since."""
    def renewal():
        return fleet.cluster.request("GET", f"{LEASES}/{fleet.pool}.leader")["spec"]["renewTime"]

    fleet.wait_for(lambda: sum("wants-slot" in node for node in fleet.nodes().values()) == count, "requests")
    for _ in range(2):
        seen = renewal()
        fleet.wait_for(lambda: renewal() != seen, "a renewal")


def test_twenty_agents_keep_the_budget_through_kills_restarts_and_deletions(bare, tmp_path):
    budget = 4
    with Fleet(bare, tmp_path, "big", maxUnavailable=budget) as fleet, Witness(bare) as witness:
        members = [fleet.add(f"big-{index:02}", by_token=index % 2 == 0) for index in range(20)]
        # Two Nodes with no agent, which take half of the budget.
        for name in "big-down", "big-cordoned":
            fleet.add(name)
            del fleet.members[name]
        fleet.set_ready("big-down", False)
        fleet.cordon("big-cordoned")
        # As on a real host. With the one try that it has under --root, a gate that met the API server's
        # restart would halt the pool.
        for member in members:
            write_files(member.agent.root, {PATIENCE: "health-timeout-s=600\n"})

        for turn in range(10 if SOAK else 1):
            text = f"turn {turn}"

            def reach(count):
                fleet.wait_for(lambda: len(having(fleet, text)) >= count, f"{count} nodes to be updated")

            set_config(fleet, text)
            for member in members:
                if member.daemon is None and member.name in fleet.members:
                    member.start()
            reach(2)
            first = fleet.members[fleet.elected()]
            first.kill()
            fleet.wait_for(lambda: fleet.elected() != first.name, "another agent to be elected")
            first.start()

            reach(5)
            for member in random.sample(sorted(fleet.members.values(), key=id), 5):
                member.kill()
                member.start()
            # One that stalls wakes up in the belief that it is still elected.
            stalled = fleet.members[fleet.elected()]
            stalled.daemon.process.send_signal(signal.SIGSTOP)
            fleet.wait_for(lambda: fleet.elected() != stalled.name, "another agent to be elected")
            stalled.daemon.process.send_signal(signal.SIGCONT)

            reach(8)
            bare.stop_apiserver()
            bare.start_apiserver()
            if turn == 0:
                doomed = fleet.wait_for(lambda: min(fleet.holders(), default=None), "a holder")
                fleet.members.pop(doomed).kill()
                for name in doomed, "big-down", "big-cordoned":
                    bare.request("DELETE", f"{NODES}/{name}")
            reach(19)
            status = fleet.wait_until_updated()

        assert status["machineCount"] == status["updatedMachineCount"] == 19
        for member in members:
            (member.agent.root / PATIENCE).unlink()
        tried = set_bad_config(fleet)
        fleet.wait_for_condition("Halted")
        fleet.wait_for(lambda: not fleet.holders(), "the failed nodes to release their slots")
        wait_until_asking(fleet, 19 - len(tried()))
        assert 1 <= len(tried()) <= budget
        assert len(having(fleet, text)) == 19
        assert not any(node["unschedulable"] for node in fleet.nodes().values())

    admissions = witness.admissions()
    assert len(admissions) >= 15
    assert max(len(each.unavailable) for each in admissions) == budget
    assert 1 <= witness.most_draining() <= budget


def test_a_halt_stands_until_a_retry_or_another_target(bare, tmp_path):
    with Fleet(bare, tmp_path, "halt") as fleet:
        old = settle(fleet, "halt-a", "halt-b", "halt-c")
        tried = set_bad_config(fleet)
        status = fleet.wait_for_condition("Halted")
        [failed] = tried()
        assert failed in status["Halted"]["message"] and CHECK in status["Halted"]["message"]
        assert (status["Updating"]["reason"], status["Degraded"]["status"]) == ("Halted", "True")
        assert status["configuration"] == old["configuration"] != status["target"]

        admin = fleet.members[failed]
        fleet.wait_for(lambda: not fleet.holders(), "the slot's release")
        wait_until_asking(fleet, 2)
        report = admin.run("status", "--pool", "halt", "--json").json
        assert [halt["node"] for halt in report["halts"]] == [failed]
        assert sorted(node["state"] for node in report["nodes"]) == ["Degraded", "Working", "Working"]
        text = admin.run("status", "--pool", "halt").stdout
        assert "0 of 3 updated" in text and text.count("waiting for a rollout slot") == 2
        assert "no MachineConfigPool other" in admin.run("retry", "--pool", "other", expect=1).stderr

        assert "`mcagent retry --pool NAME`" in admin.run("status", "--json").json["advice"]

        (tmp_path / "mended").touch()
        assert "stands until `mcagent retry --pool NAME`" in admin.run("retry").stdout
        admin.run("retry", "--pool", "halt")
        mended = fleet.wait_until_updated(old)
        assert len(having(fleet, "bad")) == 3 and not fleet.leases("halt")

        # An admin's rollback halts the pool too, and the halt outlasts the node.
        admin.run("rollback", expect=None)
        fleet.wait_for_condition("Halted")
        # `kubectl replace` drops the mark of the last retry, and that is no retry.
        fleet.edit_pool({"mcagent/retry": None})
        wait_until_asking(fleet, 0)
        wait_until_asking(fleet, 0)
        assert failed not in having(fleet, "bad") and fleet.status()["Halted"]["status"] == "True"
        fleet.members.pop(failed).kill()
        bare.request("DELETE", f"{NODES}/{failed}")
        fleet.add("halt-d").start()
        wait_until_asking(fleet, 1)
        assert fleet.members["halt-d"].read(DRAINING_FILE) is None

        set_config(fleet, "corrected")
        fleet.wait_until_updated(mended)
        assert len(having(fleet, "corrected")) == 3
        fleet.wait_for(lambda: not fleet.leases("halt"), "the halt to go")


def block_drain(fleet, name):
    workloads = Workloads(fleet.cluster, name)
    workloads.run("db-0")
    workloads.protect("db", 1)
    return workloads


def wait_until_draining(fleet, name):
    fleet.wait_for(lambda: "db-0" in fleet.node(name).get("waiting-for", ""), "the pod to be named")


def test_pools_roll_out_on_their_own_and_a_node_can_move_between_them(bare, tmp_path):
    with Fleet(bare, tmp_path, "left") as left, Fleet(bare, tmp_path, "right") as right:
        left_before, right_before = settle(left, "left-a"), settle(right, "right-a")
        workloads = block_drain(left, "left-a")
        set_config(left, "left")
        wait_until_draining(left, "left-a")

        set_config(right, "right")
        right.wait_for(lambda: right.status()["configuration"] != right_before["configuration"], "the update")
        assert having(right, "right") == {"right-a"} and having(left, "old") == {"left-a"}
        assert "left-a" in left.holders() and left.status()["configuration"] == left_before["configuration"]

        right.edit_pool(paused=True)
        right.wait_for(lambda: right.status()["observedGeneration"] == 2, "the pause")
        bare.request("PATCH", f"{NODES}/left-a",
                     {"metadata": {"labels": {ROLE + "left": None, ROLE + "right": ""}}})
        left.wait_for(lambda: not left.holders() and not left.node("left-a")["unschedulable"], "the release")
        assert having(left, "old") == {"left-a"}

        workloads.remove("db-0")
        right.edit_pool(paused=False)
        right.wait_for(lambda: right.status()["updatedMachineCount"] == 2, "the node that has moved")
        assert having(left, "right") == {"left-a"}


def test_an_admins_rollback_halts_the_pool_before_its_drain_has_ended(bare, tmp_path):
    with Fleet(bare, tmp_path, "back") as fleet:
        old = settle(fleet, "back-a")
        set_config(fleet, "new")
        new = fleet.wait_until_updated(old)["configuration"]["name"]
        block_drain(fleet, "back-a")
        admin = fleet.members["back-a"]
        rollback = Daemon(admin.agent.command("rollback", *admin.options), tmp_path / "log", environment())
        try:
            wait_until_draining(fleet, "back-a")
            fleet.wait_for_condition("Halted")
        finally:
            rollback.stop()
        [halt] = admin.run("status", "--pool", "back", "--json").json["halts"]
        assert (halt["target"]["config"], halt["reason"]) == (new, "`mcagent rollback`")
        assert having(fleet, "new") == {"back-a"}


def test_a_retry_holds_although_the_failed_node_is_still_going_back(bare, tmp_path):
    with Fleet(bare, tmp_path, "early") as fleet:
        old = settle(fleet, "early-a")
        member = fleet.members["early-a"]
        # With a directory in the journal's place, the way back cannot end.
        journal = member.agent.root / "var/lib/mcagent/journal"
        spoil = f"mv {journal} {tmp_path}; mkdir {journal}; false"
        set_config(fleet, "new", check=f"test -e {tmp_path}/mended || ({spoil})")
        fleet.wait_for_condition("Halted")
        (tmp_path / "mended").touch()
        member.run("retry", "--pool", "early")
        fleet.wait_for(lambda: not fleet.leases("halt"), "the halt to go")
        assert member.agent.status()["phase"] == "revert"

        journal.rmdir()
        (tmp_path / "journal").rename(journal)
        member.daemon.process.send_signal(signal.SIGHUP)
        assert fleet.wait_until_updated(old)["Halted"]["status"] == "False"


def test_a_standstill_names_the_node_or_the_admin_that_it_waits_for(bare, tmp_path):
    with Fleet(bare, tmp_path, "still") as fleet:
        fleet.settings += "reboot=no\n"
        member = fleet.add("still-a")
        fleet.add_node("still-b")
        fleet.cordon("still-b")
        set_config(fleet, "new")
        member.start()
        status = fleet.wait_for_condition("Updating", reason="NodesUnavailable")
        assert "Node still-b is cordoned" in status["Updating"]["message"]
        assert "Waits for: still-b" in member.run("status", "--pool", "still").stdout

        pressure = {"status": {"conditions": [{"type": "DiskPressure", "status": "True"}]}}
        bare.request("PATCH", f"{NODES}/still-b/status", pressure)
        fleet.cordon("still-b", False)
        fleet.wait_for_condition("Updating", message="no node may start while Node still-b is down")

        fleet.set_ready("still-b", True)
        fleet.wait_for(lambda: fleet.node("still-a").get("waiting-for") == "an admin's reboot", "the reason")
        fleet.wait_for(lambda: "reason" not in fleet.status()["Updating"], "the blocker to go")


def test_a_node_outside_its_window_asks_for_no_slot_and_a_single_replica_is_not_drained(bare, tmp_path):
    with Fleet(bare, tmp_path, "shut") as fleet, Witness(bare) as witness:
        closed, single = fleet.add("shut-a"), fleet.add("shut-b")
        far_day = datetime.now(timezone.utc) + timedelta(days=3)
        write_files(closed.agent.root, {"etc/mcagent/mcagent.conf.d/w.conf": f"reboot-windows={far_day:%a}"})
        bare.request("PATCH", f"{NODES}/{single.name}",
                     {"metadata": {"annotations": {PREFIX + "controlPlaneTopology": "SingleReplica"}}})
        block_drain(fleet, single.name)
        set_config(fleet, "new")
        fleet.start()
        fleet.wait_for(lambda: "window" in fleet.node(closed.name).get("waiting-for", ""), "the reason")
        fleet.wait_for(lambda: fleet.status().get("readyMachineCount") == 1, "the other node's update")
        assert having(fleet, "new") == {single.name} and "wants-slot" not in fleet.node(closed.name)
    assert [each.node for each in witness.admissions()] == [single.name] and witness.most_draining() == 0


def test_a_burst_of_edits_becomes_one_target(bare, tmp_path):
    with Fleet(bare, tmp_path, "burst") as fleet:
        fleet.settings += "quiet-period-ms=5000\n"
        old = settle(fleet, "burst-a")
        member = fleet.members["burst-a"]
        for number in range(10):
            set_config(fleet, str(number))
        fleet.wait_until_updated(old)
        assert having(fleet, "9")
        assert len(set(re.findall(r"rendered-burst-[\w-]+", member.log()))) == 2


def test_a_problem_goes_with_its_target_although_the_next_one_has_to_wait(bare, tmp_path):
    with Fleet(bare, tmp_path, "typo") as fleet:
        settle(fleet, "typo-a")
        fleet.edit_pool(paused=True)
        set_config(fleet, "new", "relative")
        fleet.wait_for_condition("NodeDegraded")
        set_config(fleet, "new")
        fleet.wait_for_condition("NodeDegraded", status="False")
        assert (fleet.node("typo-a")["state"], fleet.node("typo-a")["reason"]) == ("Working", "")


def test_a_pause_a_cordon_and_the_soak_time_hold_back_even_an_update_with_no_drain(bare, tmp_path):
    with Fleet(bare, tmp_path, "pace") as fleet:
        set_config(fleet, "old", HARMLESS_FILE)
        for name in "pace-a", "pace-b":
            fleet.add(name).start()
        old = fleet.wait_until_updated()

        fleet.edit_pool({"mcagent/soak-seconds": "100000"}, paused=True)
        set_config(fleet, "new", HARMLESS_FILE)
        fleet.wait_for_condition("Updating", status="False", reason="Paused")
        wait_until_asking(fleet, 2)
        assert not fleet.holders()
        assert fleet.members["pace-a"].agent.status()["waitingFor"] == "a rollout slot"

        fleet.cordon("pace-b")
        fleet.edit_pool(paused=False)
        fleet.wait_for(lambda: fleet.node("pace-b")["state"] == "Done", "the cordoned node's update")
        assert fleet.node("pace-b")["unschedulable"]
        fleet.cordon("pace-b", False)
        wait_until_asking(fleet, 1)
        assert fleet.holders() == having(fleet, "new", HARMLESS_FILE) == {"pace-b"}

        fleet.edit_pool({"mcagent/soak-seconds": "soon"})
        assert "soak-seconds" in fleet.wait_for_condition("RenderDegraded")["RenderDegraded"]["message"]
        assert fleet.holders() == {"pace-b"}
        fleet.edit_pool({"mcagent/soak-seconds": "1"})
        fleet.wait_until_updated(old)

        # Idle, the one that is not elected only keeps its watches.
        [idle] = set(fleet.members) - {fleet.elected()}
        wait_until_asking(fleet, 0)
        before = len(bare.requests())
        for _ in range(2):
            wait_until_asking(fleet, 0)
        assert [each["requestURI"] for each in bare.requests()[before:] if each["node"] == idle] == []


def test_a_node_that_joins_wakes_no_herd(bare, tmp_path):
    with Fleet(bare, tmp_path, "herd", maxUnavailable=3) as fleet:
        fleet.settings = "quiet-period-ms=200\nelection-timeout-s=3600\n"
        settle(fleet, "herd-a", "herd-b", "herd-c")
        others = set(fleet.members) - {fleet.elected()}
        before = len(bare.requests())
        fleet.add_node("herd-d")
        fleet.wait_for_condition("Updating")
        bare.request("DELETE", f"{NODES}/herd-d")
        fleet.wait_for_condition("Updated")
        # By chance, one in some thousands does look.
        assert others - {each["node"] for each in bare.requests()[before:]
                         if each["requestURI"].endswith(".leader")}


def test_a_holder_that_is_deleted_frees_its_slot_and_one_that_restarts_finishes(bare, tmp_path):
    with Fleet(bare, tmp_path, "hold") as fleet:
        old = settle(fleet, "hold-a", "hold-b")
        gate, entered = tmp_path / "gate", tmp_path / "entered"
        # The elected node goes last only if the other has asked by then.
        fleet.edit_pool(paused=True)
        set_config(fleet, "new", check=f"touch {entered}; until test -e {gate}; do sleep 0.1; done")
        wait_until_asking(fleet, 2)
        [holder], last = set(fleet.members) - {fleet.elected()}, fleet.members[fleet.elected()]
        workloads = block_drain(fleet, holder)
        fleet.edit_pool(paused=False)
        member = fleet.members[holder]
        wait_until_draining(fleet, holder)
        assert f"pod {workloads.namespace}/db-0" in member.agent.status()["waitingFor"]

        member.kill()
        wait_until_asking(fleet, 1)
        assert fleet.holders() == {holder} and fleet.node(holder)["unschedulable"]
        del fleet.members[holder]
        bare.request("DELETE", f"{NODES}/{holder}")

        fleet.wait_for(entered.exists, "the other node's health check")
        last.kill()
        assert fleet.holders() == {last.name} and fleet.node(last.name)["unschedulable"]
        gate.touch()
        last.start()
        assert fleet.wait_until_updated(old)["machineCount"] == 1
        assert not fleet.node(last.name)["unschedulable"] and last.read(DRAINING_FILE) == "new"


def test_a_pod_that_never_leaves_ends_the_drain_at_its_deadline_however_often_objects_change(bare, tmp_path):
    with Fleet(bare, tmp_path, "stay") as fleet:
        old = settle(fleet, "stay-a")
        member = fleet.members["stay-a"]
        member.kill()
        write_files(member.agent.root, {"etc/mcagent/mcagent.conf.d/drain.conf": "drain-timeout-s=4\n"})
        member.start()
        workloads = block_drain(fleet, "stay-a")
        fleet.edit_pool(paused=True)
        set_config(fleet, "new")
        wait_until_asking(fleet, 1)
        fleet.edit_pool(paused=False)

        def given_up(edits=itertools.count()):
            if next(edits) % 3 == 0:
                fleet.put(machine_config("50-else", role="else", files=[file("/etc/else", str(edits))]))
            return "DrainFailed" in member.log()

        fleet.wait_for(given_up, "the deadline")
        pod = f"pod {workloads.namespace}/db-0: The disruption budget db"
        assert pod in fleet.wait_for_condition("NodeDegraded")["NodeDegraded"]["message"]
        fleet.wait_for(lambda: not fleet.node("stay-a")["unschedulable"], "the uncordon")
        assert pod in fleet.node("stay-a")["reason"] and member.read(DRAINING_FILE) == "old"
        assert fleet.holders() == {"stay-a"} and not workloads.terminating()

        # Once it may leave, it is made again under its name on another node.
        workloads.unprotect("db")
        fleet.wait_for(workloads.terminating, "the eviction")
        workloads.remove("db-0")
        workloads.run("db-0", nodeName="another")
        config = fleet.wait_until_updated(old)["configuration"]["name"]
        assert set(workloads.pods()) == {"db-0"} and not workloads.terminating()
        assert member.read(DRAINING_FILE) == "new" and not fleet.node("stay-a")["unschedulable"]
        for reason in "Drain", "NodeDone":
            wait_for_event(bare, "stay-a", reason, config)


@pytest.mark.parametrize("fault", ["credentials", "state"])
def test_an_elected_agent_that_cannot_do_the_work_makes_way(bare, tmp_path, fault):
    with Fleet(bare, tmp_path, f"unfit-{fault}", maxUnavailable=2) as fleet:
        unfit, sound = fleet.add(f"{fault}-a"), fleet.add(f"{fault}-b")
        if fault == "credentials":
            (tmp_path / f"{unfit.name}.kubeconfig").write_text(
                (tmp_path / f"{sound.name}.kubeconfig").read_text())
        else:
            write_files(unfit.agent.root, {"var/lib/mcagent/state.json": '{"format": 1000}'})
        set_config(fleet, "new")
        unfit.start()
        assert fleet.elected() == unfit.name
        sound.start()
        fleet.wait_for(lambda: fleet.status().get("readyMachineCount") == 1, "the other node's update")
        assert having(fleet, "new") == {sound.name}


def start_with_a_lease_in_the_way(fleet, member):
    fleet.cluster.request("POST", LEASES, {"metadata": {"name": f"{fleet.pool}.slot-0"}})
    set_config(fleet, "new")
    member.start()
    fleet.wait_for(lambda: f"the Lease {fleet.pool}.slot-0 is in the way" in member.log(), "the reason")


def test_a_slot_without_its_label_is_named_and_the_rollout_goes_on_once_it_is_deleted(bare, tmp_path):
    with Fleet(bare, tmp_path, "stray") as fleet:
        start_with_a_lease_in_the_way(fleet, fleet.add("stray-a"))
        assert not having(fleet, "new")
        bare.request("DELETE", f"{LEASES}/stray.slot-0")
        fleet.wait_until_updated()
        assert having(fleet, "new") == {"stray-a"}


@pytest.mark.skipif(not SOAK, reason="part of ./run soak")
def test_an_elected_agent_whose_watches_show_nothing_says_so(bare, tmp_path):
    with Relay(bare.port) as relay, Fleet(bare, tmp_path, "blind") as fleet:
        fleet.settings += "election-timeout-s=600\n"
        member = fleet.add("blind-a", port=relay.port)
        start_with_a_lease_in_the_way(fleet, member)
        relay.silence_open_connections()
        fleet.wait_for(lambda: "waited 30 s for the watch of the Leases" in member.log(), "the reason")


@pytest.mark.skipif(not SOAK, reason="part of ./run soak")
def test_an_edit_is_seen_within_minutes_although_the_connection_has_died_silently(bare, tmp_path):
    with Relay(bare.port) as relay, Fleet(bare, tmp_path, "mute") as fleet:
        fleet.add("mute-a", port=relay.port)
        old = settle(fleet)
        relay.silence_open_connections()
        set_config(fleet, "new")
        fleet.wait_until_updated(old)


def test_the_control_plane_goes_one_at_a_time_and_a_node_with_no_role_is_a_worker(bare, tmp_path):
    with Fleet(bare, tmp_path, "master", maxUnavailable="100%") as fleet, Witness(bare) as witness:
        for name, role in ("plane-a", "master"), ("plane-b", "control-plane"), ("plane-c", "control-plane"):
            fleet.add(name, {ROLE + role: ""})
        set_config(fleet, "master")
        fleet.put(machine_config("50-worker", files=[file(DRAINING_FILE, "worker")]))
        fleet.start()
        assert fleet.wait_until_updated()["machineCount"] == 3

        # It has no MachineConfigPool either, and needs no service.
        plain = fleet.add("plain", {})
        assert plain.run("--once", "--json").json["state"] == "Pending"
        edit = write_manifests(tmp_path / "edit.yaml", machine_config("50-worker", files=[file("/b", "")]))
        preview = plain.run("--once", "--json", "--with", str(edit)).json
        assert [change["name"] for change in preview["changes"]] == ["/b"]
        assert plain.run("render", "--json", "--pool", "master").json["metadata"]["name"] == \
            fleet.status()["configuration"]["name"]
        assert plain.run("--once", "--apply", "--json").json["state"] == "Done"
        assert having(fleet, "worker") == {"plain"} and not fleet.holders()
    assert witness.most_draining() == 1
    assert witness.story("plane-a") == ["slot", "cordon", "uncordon", "Done", "release"]
    assert [len(each.unavailable) for each in witness.admissions()] == [1] * 4


def test_status_keeps_the_old_stream_until_the_last_node_has_switched(bare, tmp_path, registry):
    need("ostree")
    nine, ten = (push_named_stream(registry, f"rhel-{version}", version, []) for version in ("9", "10"))
    sysroots = {name: make_sysroot(tmp_path / name, registry.host) for name in ("stream-a", "stream-b")}
    try:
        with Fleet(bare, tmp_path, "stream") as fleet:
            fleet.put(os_image_stream(nine, ten))
            for name, sysroot in sysroots.items():
                write_files(sysroot.etc, {"mcagent/mcagent.conf": fleet.settings})
                fleet.add(name, root=sysroot.path)
            old = settle(fleet)
            assert old["osImageStream"] == {"name": "rhel-9"}

            fleet.members["stream-b"].agent.run("pause")
            fleet.edit_pool(osImageStream={"name": "rhel-10"})
            status = fleet.wait_for(lambda: (status := fleet.status())["updatedMachineCount"] == 1 and status,
                                    "the first switch")
            assert (status["osImageStream"]["name"], status["target"]["stream"]) == ("rhel-9", "rhel-10")
            report = fleet.members["stream-b"].run("streams", "--json").json
            assert (report["booted"]["stream"], report["desired"]["stream"]) == ("rhel-9", "rhel-10")

            fleet.members["stream-b"].agent.run("resume")
            switched = fleet.wait_until_updated(old)
            assert switched["osImageStream"] == {"name": "rhel-10"}

            # A release brings the pool's own stream a new image.
            fleet.put(os_image_stream(nine, push_named_stream(registry, "rhel-10", "10.1", [])))
            assert fleet.wait_until_updated(switched)["osImageStream"] == {"name": "rhel-10"}
            assert [version_of(sysroot.default) for sysroot in sysroots.values()] == ["10.1", "10.1"]
    finally:
        for sysroot in sysroots.values():
            remove(sysroot.path)


def test_a_layered_pool_moves_only_with_config_and_image_and_a_slot_for_both(bare, tmp_path):
    image, rebuilt = ("registry.example/layered@sha256:" + digit * 64 for digit in "12")
    with Fleet(bare, tmp_path, "layer") as fleet:
        old = settle(fleet, "layer-a")
        fleet.put({"apiVersion": API_VERSION, "kind": "MachineOSConfig", "metadata": {"name": "layer"},
                   "spec": {"machineConfigPool": {"name": "layer"}}})
        set_config(fleet, "new")
        fleet.wait_for(lambda: fleet.status()["target"] != old["target"], "the new config")
        target = fleet.wait_for_condition("Updating", status="False", reason="WaitingForImage")["target"]
        assert having(fleet, "old") and not fleet.holders()

        def publish(built):
            fleet.put({"apiVersion": API_VERSION, "kind": "MachineOSBuild", "metadata": {"name": "layer-1"},
                       "spec": {"machineOSConfig": {"name": "layer"},
                                "machineConfig": {"name": target["name"]}},
                       "status": {"digestedImagePushSpec": built,
                                  "conditions": [{"type": "Succeeded", "status": "True"}]}})

        def current_image():
            return fleet.node("layer-a").get("currentImage")

        fleet.edit_pool({"mcagent/soak-seconds": "100000"})
        publish(image)
        fleet.wait_for(lambda: current_image() == image, "the first image")
        assert having(fleet, "new") == fleet.holders() == {"layer-a"}

        # The slot with which it soaks is not good for another image of the same config.
        fleet.edit_pool(paused=True)
        publish(rebuilt)
        fleet.wait_for(lambda: not fleet.holders() or current_image() != image, "the slot's release")
        assert current_image() == image
        fleet.wait_for_condition("Updating", status="False", reason="Paused")
        fleet.edit_pool({"mcagent/soak-seconds": None}, paused=False)
        fleet.wait_for(lambda: current_image() == rebuilt, "the second image")
        assert fleet.wait_until_updated(old)["target"] == {**target, "image": rebuilt}


def test_the_agent_keeps_out_of_a_cluster_whose_controller_runs(bare, tmp_path):
    leases = f"/apis/coordination.k8s.io/v1/namespaces/{OPERATOR_NAMESPACE}/leases"
    bare.request("POST", "/api/v1/namespaces", {"metadata": {"name": OPERATOR_NAMESPACE}})

    @contextmanager
    def controller():
        bare.request("POST", leases, {"metadata": {"name": "machine-config-controller"},
                                      "spec": {"holderIdentity": "machine-config-controller-0"}})
        try:
            yield
        finally:
            bare.request("DELETE", f"{leases}/machine-config-controller")

    with Fleet(bare, tmp_path, "rival") as fleet:
        member = fleet.add("rival-a")
        set_config(fleet, "old")
        with controller():
            assert member.run("--once", "--json", expect=1).codes == ["SourceConflict"]
            member.start()
            fleet.wait_for(lambda: "SourceConflict" in member.log(), "the refusal")
            assert "state" not in fleet.node("rival-a") and not fleet.leases("leader")
        fleet.wait_until_updated()

        # One that comes in the middle of a drain would not lift the agent's cordon.
        block_drain(fleet, "rival-a")
        set_config(fleet, "new")
        wait_until_draining(fleet, "rival-a")
        with controller():
            fleet.wait_for(lambda: not fleet.node("rival-a")["unschedulable"], "the uncordon")
            assert member.read(DRAINING_FILE) == "old"


def test_admission_keeps_an_agent_to_its_own_node_and_pods(bare, tmp_path):
    def send(user, method, path, body):
        context = ssl.create_default_context(cafile=bare.ca_file)
        headers = {"Content-Type": f"application/{'merge-patch+' if method == 'PATCH' else ''}json"}
        if "token" in user:
            headers["Authorization"] = f"Bearer {user['token']}"
        else:
            context.load_cert_chain(user["client-certificate"], user["client-key"])
        with closing(http.client.HTTPSConnection("127.0.0.1", bare.port, context=context)) as connection:
            connection.request(method, f"{path}?dryRun=All", json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status < 300 or response.status == 403 and "an agent may" in text, text
        return response.status < 300

    with Fleet(bare, tmp_path, "admit") as fleet:
        fleet.add("own")
        fleet.add("other")
        workloads = Workloads(bare, "own")
        workloads.run("own")
        workloads.run("other", nodeName="other")
        pods = f"/api/v1/namespaces/{workloads.namespace}/pods"

        def eviction(name):
            return "POST", f"{pods}/{name}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction",
                                                       "metadata": {"name": name}}

        def annotation(path, key):
            return "PATCH", path, {"metadata": {"annotations": {key: "x"}}}

        allowed = [("PATCH", f"{NODES}/own", {"spec": {"unschedulable": True}}), eviction("own"),
                   annotation(f"{NODES}/own", "mcagent/waiting-for"),
                   annotation(f"{POOLS}/admit", "mcagent/retry")]
        denied = [("PATCH", f"{NODES}/other", {"spec": {"unschedulable": True}}), eviction("other"),
                  ("PATCH", f"{NODES}/own", {"metadata": {"labels": {ROLE + "master": ""}}}),
                  ("PATCH", f"{NODES}/own", {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}),
                  annotation(f"{NODES}/own", "example.com/note"),
                  annotation(f"{POOLS}/admit", "mcagent/soak-seconds"),
                  ("PATCH", f"{POOLS}/admit", {"spec": {"maxUnavailable": 9}})]
        for user in bare.certificate_for("own"), bare.token_for("own"):
            fleet.wait_for(lambda: send(user, *eviction("other")) is False, "the policy to see the pod")
            assert [send(user, *each) for each in allowed] == [True] * len(allowed)
            assert [send(user, *each) for each in denied] == [False] * len(denied)


def test_a_kind_that_cannot_be_read_is_named_until_it_is_back(bare, tmp_path):
    [definition] = [each for each in yaml.safe_load_all((POLICY / "crds.yaml").read_text())
                    if each["spec"]["names"]["kind"] == "KubeletConfig"]
    path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{definition['metadata']['name']}"
    with Fleet(bare, tmp_path, "kind") as fleet:
        fleet.edit_pool({"mcagent/soak-seconds": "100000"})
        member = fleet.add("kind-a")
        set_config(fleet, "old")
        member.start()
        fleet.wait_for_condition("Updated")

        def warnings():
            return [each for each in member.agent.status()["warnings"] if "cannot follow" in each]

        bare.request("DELETE", path)
        try:
            fleet.wait_for(lambda: "cannot read" in fleet.node("kind-a").get("waiting-for", ""), "the note")
            fleet.wait_for(lambda: "kubeletconfigs" in "".join(warnings()), "the warning")
        finally:
            bare.define(definition)
        fleet.wait_for(lambda: not warnings() and "waiting-for" not in fleet.node("kind-a"), "the recovery")
