"""The node protocol, between the real binary, a real API server and a stand-in controller."""

import errno
import json

import pytest

from beds.agent import file, snapshot, write_files
from beds.intercept import PROCEED, interceptor_fixture  # noqa: F401
from beds.kube import NODES, PREFIX
from beds.kube_host import DRAINING_FILE, HARMLESS_FILE
from beds.plain import STATE
from beds.process import wait_for

KEEP_CORDON = "mcagent/keep-cordon"
IMAGE = "registry.example/os@sha256:" + "a" * 64


def requests_since(host, start):
    changes = host.controller.changes()[start:]
    return [change["desiredDrain"] for change in changes if "desiredDrain" in change]


def start_drain(host, label="new"):
    """Leaves the agent waiting for a drain that the controller has begun."""
    config = host.create_config(label)
    host.controller.automatic = ("uncordon",)
    host.controller.set_desired(config)
    host.controller.wait_for_request(f"drain-{config}")
    host.controller.cordon()
    return config


def test_an_update_waits_for_the_drain_and_then_for_the_uncordon(host):
    controller = host.controller
    with host.settled_service():
        controller.automatic = ()
        new = host.create_config("new")
        controller.set_desired(new)
        assert controller.wait_for_request(f"drain-{new}")["state"] == "Working"
        assert host.read() == "old"

        controller.answer(f"drain-{new}")
        waiting = controller.wait_for_request(f"uncordon-{new}")
        assert host.read() == "new"
        assert (waiting["state"], waiting["currentConfig"]) == ("Working", host.config_name("old"))

        controller.answer(f"uncordon-{new}")
        node = controller.wait_until_settled()

    answer, done = controller.changes()[-2:]
    assert answer == {"lastAppliedDrain": f"uncordon-{new}"}
    assert (done["state"], done["currentConfig"]) == ("Done", new)
    assert (node["reason"], node["post-config-action"], node["currentImage"]) == ("", "", None)
    assert not node.cordoned


def test_a_harmless_change_needs_no_drain(host):
    with host.settled_service():
        start = len(host.controller.changes())
        new = host.create_config("new", file(DRAINING_FILE, "old"), file(HARMLESS_FILE, "{}"))
        host.settle_on(new)
    assert host.read(HARMLESS_FILE) == "{}"
    assert requests_since(host, start) == [f"uncordon-{new}"]


def test_a_single_node_is_not_drained(host):
    host.controller.annotate(controlPlaneTopology="SingleReplica")
    with host.settled_service():
        assert host.read() == "old"
    assert requests_since(host, 0) == [f"uncordon-{host.config_name('old')}"]


def test_degraded_names_its_cause_and_ends_with_it(host):
    obstacle = host.agent.root / "etc/obstacle"
    obstacle.write_text("a file where a directory must be")
    with host.settled_service():
        host.controller.set_desired(host.create_config("new", file("/etc/obstacle/inner", "new")))
        assert "/etc/obstacle" in host.controller.wait_for_state("Degraded")["reason"]
        obstacle.unlink()
        assert host.controller.wait_until_settled()["reason"] == ""
    assert host.read("/etc/obstacle/inner") == "new"
    assert host.controller.values("state")[-2:] == ["Degraded", "Done"]


@pytest.mark.parametrize("entry, state, named", [
    (file("/etc/bad", "x", append=[{"source": "data:,more"}]), "Unreconcilable", "append"),
    (file("/etc/bad", "x", user={"name": "nobody-here"}), "Degraded", "nobody-here"),
], ids=["append", "unknown-owner"])
def test_a_bad_config_is_refused_before_any_drain(host, entry, state, named):
    with host.settled_service():
        start = len(host.controller.changes())
        host.controller.set_desired(host.create_config("bad", file(DRAINING_FILE, "bad"), entry))
        node = host.controller.wait_for_state(state)
        assert named in node["reason"]
        assert (f"with {host.config_name('bad')}: " in node["reason"]) == (state == "Unreconcilable")
        assert node["currentConfig"] == host.config_name("old")
        assert host.read() == "old"

        host.settle_on(host.config_name("old"))
    assert requests_since(host, start) == []


def test_a_missing_config_is_applied_once_it_exists(host):
    with host.settled_service():
        host.controller.set_desired(host.config_name("late"))
        assert host.config_name("late") in host.controller.wait_for_state("Degraded")["reason"]
        assert host.read() == "old"
        host.create_config("late")
        host.controller.wait_until_settled()
    assert host.read() == "late"


def test_a_newer_config_replaces_one_that_waits_for_its_drain(host):
    with host.settled_service():
        skipped = start_drain(host, "skipped")
        newest = host.create_config("newest")
        host.controller.set_desired(newest)
        host.controller.wait_for_request(f"drain-{newest}")
        assert host.read() == "old"
        host.controller.answer(f"drain-{newest}")
        host.controller.wait_until_settled()
    assert host.read() == "newest"
    assert skipped not in host.controller.values("currentConfig")


def test_going_back_withdraws_a_drain_that_is_stuck(host):
    with host.settled_service():
        start_drain(host)
        host.settle_on(host.config_name("old"))
        assert not host.controller.node().cordoned
    assert host.read() == "old"


def test_a_bad_config_withdraws_a_drain_that_is_stuck(host):
    with host.settled_service():
        start_drain(host)
        host.controller.set_desired(host.create_config("bad", file("/etc/bad", "", user={"name": "absent"})))
        host.controller.wait_for(lambda node: node["state"] == "Degraded" and not node.cordoned)
    assert host.read() == "old"


def test_an_old_answer_does_not_count_on_an_uncordoned_node(host):
    new = host.create_config("new")
    host.controller.automatic = ("uncordon",)
    host.controller.annotate(desiredConfig=new, desiredDrain=f"drain-{new}", lastAppliedDrain=f"drain-{new}")
    with host.service():
        host.controller.wait_for_request(f"drain-{new}")
        assert host.read() is None
        host.controller.answer(f"drain-{new}")
        host.controller.wait_until_settled()
    assert host.read() == "new"


@pytest.mark.parametrize("no_image", [None, ""], ids=["deleted", "blanked"])
def test_current_image_follows_desired_image(host, no_image):
    old = host.config_name("old")
    with host.settled_service():
        host.settle_on(old, IMAGE)
        host.settle_on(old, no_image)
    assert host.controller.values("currentImage") == [IMAGE, None]
    assert host.controller.node()["desiredImage"] is None


def test_an_agent_killed_during_the_drain_carries_on(host):
    with host.settled_service() as service:
        new = start_drain(host)
        service.process.kill()
        service.process.wait()
    start = len(host.controller.changes())
    host.controller.answer(f"drain-{new}")
    assert host.read() == "old"

    with host.service():
        host.controller.wait_until_settled()
    assert host.read() == "new"
    assert requests_since(host, start) == [f"uncordon-{new}"]


def test_a_settled_node_is_not_written_to(host):
    with host.settled_service():
        pass
    host.controller.annotate(desiredDrain=None, lastAppliedDrain=None, reason=None)
    host.controller.cordon()
    writes, requests = host.writes(), len(host.cluster.agent_requests(host.name))

    with host.service() as service:
        # The agent reads the Node once more when it finds that it has nothing to write.
        service.wait_for(lambda: {"get", "patch"} & set(host.cluster.agent_requests(host.name)[requests:]),
                         "the first report")
        service.wait_for(lambda: host.agent.status()["state"] == "Done", "Done")
    assert host.writes() == writes
    assert host.controller.node().cordoned


def test_a_node_installed_with_its_config_is_not_drained(host):
    (host.agent.root / DRAINING_FILE.lstrip("/")).write_text("seed")
    seed = host.create_config("seed")
    host.controller.annotate(currentConfig=seed, desiredConfig=seed, state="Done")
    with host.service() as service:
        service.wait_for(lambda: host.agent.status()["current"]["config"] == seed, "the config's adoption")
        host.controller.wait_until_settled()
    assert not any(node.cordoned for node in host.controller.history())


def test_a_dry_run_changes_neither_host_nor_cluster(host):
    host.controller.set_desired(host.create_config("new"))
    before = snapshot(host.agent.root)
    report = host.once().json
    assert (report["state"], report["disruption"]) == ("Pending", ["Drain", "Reboot"])
    assert [(change["action"], change["name"]) for change in report["changes"]] == [("add", DRAINING_FILE)]
    assert snapshot(host.agent.root) == before
    assert host.writes() == 0


def test_one_pass_goes_through_the_whole_handshake(host):
    new = host.create_config("new")
    host.controller.set_desired(new)
    assert host.once("--apply").json["state"] == "Done"
    assert host.controller.node().settled
    assert requests_since(host, 0) == [f"drain-{new}", f"uncordon-{new}"]


@pytest.mark.parametrize("mode", [(), ("--apply",)], ids=["dry-run", "apply"])
def test_one_pass_with_no_desired_config_says_so(host, mode):
    assert host.once(*mode, expect=1).codes == ["SourceUnavailable"]


def test_a_drain_that_never_ends_is_given_up_with_nothing_written(host):
    with host.settled_service():
        pass
    write_files(host.agent.root, {"etc/mcagent/mcagent.conf": "drain-timeout-s=1\n"})
    host.controller.automatic = ("uncordon",)
    start = len(host.controller.changes())
    with host.service():
        new = host.create_config("new")
        host.controller.set_desired(new)
        assert "DrainFailed" in host.controller.wait_for_state("Degraded")["reason"]
        host.controller.wait_for(lambda node: len(requests_since(host, start)) >= 3, "another try")
        assert [request.partition("-")[0] for request in requests_since(host, start)[:3]] == [
            "drain", "uncordon", "drain"]
        assert host.read() == "old"


@pytest.mark.parametrize("last_stored, requests", [("prepare", []), ("drain", ["drain", "uncordon"])])
def test_no_node_stays_drained_for_an_update_whose_state_cannot_be_stored(host, interceptor, last_stored,
                                                                          requests):
    with host.settled_service():
        pass
    state = host.agent.root / STATE / "state.json"

    def judge(call):
        full = call.endswith("/state.json") and json.loads(state.read_text())["phase"] == last_stored
        return errno.ENOSPC if full else PROCEED

    host.controller.set_desired(host.create_config("new"))
    start = len(host.controller.changes())
    # The second try finds the drain stored, and must not ask for it again.
    for _ in range(2):
        result = interceptor.run(host.agent.command("--once", "--apply", "--json", *host.options()), judge)
        assert result.codes == ["NoSpace"] and host.read() == "old"
    assert not host.controller.node().cordoned
    host.controller.wait_for(lambda node: node["state"] == "Degraded" and not node.cordoned)
    assert [request.partition("-")[0] for request in requests_since(host, start)] == requests

    assert host.once("--apply").json["state"] == "Done" and host.read() == "new"


def test_an_update_with_no_drain_leaves_an_admins_cordon(host):
    with host.settled_service():
        host.controller.cordon()
        host.settle_on(host.create_config("new", file(DRAINING_FILE, "old"), file(HARMLESS_FILE, "{}")))
        assert host.read(HARMLESS_FILE) == "{}"
        assert host.controller.node().cordoned


def restart(host, service):
    service.process.kill()
    service.process.wait()
    return host.service()


@pytest.mark.parametrize("moment", ["before", "during", "marked"])
def test_an_admins_cordon_outlasts_a_drain_and_a_restart(host, moment):
    controller, new = host.controller, host.create_config("new")
    with host.settled_service() as service:
        controller.automatic = ("uncordon",)
        if moment == "before":
            # With no record of who did it, the moment alone tells.
            controller.cordon()
        controller.set_desired(new)
        controller.wait_for_request(f"drain-{new}")
        with restart(host, service):
            if moment == "during":
                controller.cordon(manager="kubectl")
            if moment == "marked":
                host.cluster.request("PATCH", f"{NODES}/{host.name}", {
                    "spec": {"unschedulable": True}, "metadata": {"annotations": {KEEP_CORDON: "true"}}})
            controller.answer(f"drain-{new}")
            node = controller.wait_until_settled()
            assert (node.cordoned, node.request, host.read()) == (True, None, "new")

            controller.cordon(False)
            controller.automatic = ("drain", "uncordon")
            wait_for(lambda: KEEP_CORDON not in host.cluster.request(
                "GET", f"{NODES}/{host.name}")["metadata"]["annotations"], "the mark to go")
            host.settle_on(host.config_name("old"))
            assert not controller.node().cordoned


def test_a_withdrawn_drain_leaves_an_admins_cordon_even_if_it_is_answered_late(host):
    controller = host.controller
    with host.settled_service():
        controller.automatic = ()
        controller.cordon(manager="kubectl")
        new = start_drain(host)
        host.settle_on(host.config_name("old"))
        controller.automatic = ()
        controller.annotate(lastAppliedDrain=f"drain-{new}")
        assert controller.wait_for(lambda node: node.request is None).cordoned


def test_a_drain_that_an_admin_answers_by_hand_still_ends_uncordoned(host):
    with host.settled_service():
        new = start_drain(host)
        host.cluster.request("PATCH", f"{NODES}/{host.name}?fieldManager=kubectl-annotate",
                             {"metadata": {"annotations": {PREFIX + "lastAppliedDrain": f"drain-{new}"}}})
        assert not host.controller.wait_until_settled().cordoned
