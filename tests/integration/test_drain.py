"""The agent's own drain, against the real API server and controller manager."""

import secrets
import signal
from contextlib import contextmanager
from datetime import datetime

import pytest

from beds.agent import binary, check_sanitizers, environment
from beds.clock import Clock
from beds.kube import NODES
from beds.process import Daemon
from beds.relay import Relay
from beds.workloads import Workloads, controller_manager

RBAC = "/apis/rbac.authorization.k8s.io/v1"
MARK = "mcagent/cordoned"


@pytest.fixture(scope="module", autouse=True)
def controllers(cluster, tmp_path_factory):
    cluster.request("POST", f"{RBAC}/clusterroles", {"metadata": {"name": "drain"}, "rules": [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]}]})
    cluster.request("POST", f"{RBAC}/clusterrolebindings", {
        "metadata": {"name": "drain"}, "roleRef": {"kind": "ClusterRole", "name": "drain"},
        "subjects": [{"kind": "Group", "name": "mcagent"}]})
    with controller_manager(cluster, tmp_path_factory.mktemp("controllers"), "disruption", "replicaset"):
        yield


class Node:
    def __init__(self, cluster, directory):
        self.cluster = cluster
        self.name = f"node-{secrets.token_hex(4)}"
        self.kubeconfig = directory / "kubeconfig"
        self.connect(cluster.port)
        # Of an object with no field at all, the server does not record who sets the later ones.
        cluster.create_node(self.name, "rendered")
        self.apps = Workloads(cluster, self.name)

    def connect(self, port):
        partial = self.kubeconfig.with_suffix(".partial")
        partial.write_text(self.cluster.kubeconfig().replace(f":{self.cluster.port}", f":{port}"))
        partial.replace(self.kubeconfig)

    @contextmanager
    def drain(self, *args, env=()):
        self.daemon = Daemon([binary().parent / "tests/unit/drain-node", self.kubeconfig, self.name, *args],
                             self.kubeconfig.with_name("drain.log"), {**environment(), **dict(env)})
        try:
            yield self.daemon
        finally:
            status = self.daemon.stop()
        check_sanitizers(self.daemon.log())
        assert status == 0

    def said(self):
        lines = self.daemon.log().replace(f"{self.apps.namespace}/", "").splitlines()
        return [line.removeprefix("= ") for line in lines if line.startswith("= ")]

    def wait_for(self, text):
        self.daemon.wait_for(lambda: any(line.startswith(text) for line in self.said()[-1:]), text)

    def give_back(self):
        self.daemon.process.send_signal(signal.SIGUSR2)
        self.wait_for("given back")

    def patch(self, change, suffix=""):
        self.cluster.request("PATCH", f"{NODES}/{self.name}{suffix}", change)

    def cordon(self):
        """Whether it is cordoned, and whether that is marked as the agent's."""
        node = self.cluster.request("GET", f"{NODES}/{self.name}")
        return node["spec"].get("unschedulable", False), MARK in node["metadata"].get("annotations", {})


@pytest.fixture
def node(cluster, tmp_path):
    return Node(cluster, tmp_path)


def owned_by(kind):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "owner", "uid": kind, "controller": True}
    return {"ownerReferences": [owner]}


def test_evicts_what_has_to_go_in_order_and_uncordons_after_a_restart(node):
    apps = node.apps
    web = {f"web-{number:02}" for number in range(20)}
    for name in web:
        apps.run(name, owned_by("StatefulSet"))
    apps.run("bare", terminationGracePeriodSeconds=300)
    apps.run("dns", priorityClassName="system-cluster-critical")
    apps.run("logs", owned_by("DaemonSet"))
    apps.run("static", {"annotations": {"kubernetes.io/config.mirror": "hash"}})
    apps.run("job", phase="Succeeded")
    apps.run("elsewhere", nodeName="another")

    with node.drain() as drain:
        drain.wait_for(lambda: apps.terminating() == {"bare", *web}, "the evictions")
        assert node.cordon() == (True, True)
        assert apps.pods()["bare"]["deletionGracePeriodSeconds"] == 300
        assert "/bare, which no controller will replace" in drain.log()
        apps.remove(*web)
        node.wait_for("pod bare and 1 more: it is terminating")
        assert apps.terminating() == {"bare"}

        apps.remove("bare")
        node.wait_for("pod dns: it is terminating")
        assert "drained" not in node.said()
        apps.remove("dns")
        node.wait_for("drained")

        apps.run("late")
        node.wait_for("pod late: it is terminating")
        apps.remove("late")
        node.wait_for("drained")
    assert set(apps.pods()) == {"logs", "static", "job", "elsewhere"} and not apps.terminating()
    assert [node.cluster.agent_requests(name, ("pods",)) for name in web] == [["create"]] * len(web)

    assert node.cordon() == (True, True)
    with node.drain("give-back"):
        node.wait_for("given back")
    assert node.cordon() == (False, False)


def test_names_the_pod_that_a_budget_holds_until_it_is_given_back_or_the_budget_allows(node):
    apps = node.apps
    apps.run("cache")
    apps.run("db-0")
    apps.protect("db", 1)
    with node.drain() as drain:
        node.wait_for("pod db-0 and 1 more: The disruption budget db needs 1 healthy pods and has 1")
        node.give_back()
        assert node.cordon() == (False, False) and "db-0" not in apps.terminating()

        apps.remove("cache")
        drain.process.send_signal(signal.SIGUSR1)
        node.wait_for("pod db-0: The disruption budget db")
        apps.run("db-1", nodeName="another")
        node.wait_for("pod db-0: it is terminating")
        apps.remove("db-0")
        node.wait_for("drained")


def test_leaves_alone_a_pod_that_is_made_again_under_its_name_on_another_node(node):
    """The watch is held back, so that the agent asks for the old pod when the new one is there."""
    apps, cluster = node.apps, node.cluster
    apps.run("queue-0")
    apps.protect("queue", 1)
    with Relay(cluster.port) as relay:
        node.connect(relay.port)
        with node.drain() as drain:
            node.wait_for("pod queue-0: The disruption budget")
            node.connect(cluster.port)
            # Refused for another reason, so no request but the watches is left on the relay.
            apps.protect("queue", 2, name="second")
            drain.wait_for(lambda: "more than one" in node.said()[-1], "a direct request")
            relay.allow(0)
            apps.remove("queue-0")
            apps.run("queue-0", nodeName="another")
            apps.unprotect("queue", "second")
            drain.wait_for(lambda: "UID" in node.said()[-1], "the refusal")
            relay.allow(float("inf"))
            node.wait_for("drained")
    assert set(apps.pods()) == {"queue-0"} and not apps.terminating()


def test_does_not_chase_a_pod_that_comes_back_despite_the_cordon(node):
    apps = node.apps
    apps.replicate("operator")
    with node.drain() as drain:
        drain.wait_for(lambda: len(apps.pods()) == 3, "two comebacks")
        apps.remove(*apps.terminating())
        node.wait_for("drained")
    assert len(apps.pods()) == 1 and not apps.terminating()


def test_gives_up_on_a_terminating_pod_only_if_the_kubelet_is_down(node, tmp_path):
    clock = Clock(tmp_path / "clock")
    clock.set(datetime.now().isoformat(), 0)
    node.apps.run("stuck")
    node.patch({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "/status")
    with node.drain(env=clock.env):
        node.wait_for("pod stuck: it is terminating")
        clock.set(node.apps.pods()["stuck"]["deletionTimestamp"], -57)
        node.patch({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, "/status")
        node.wait_for("drained")
        node.patch({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "/status")
        node.wait_for("pod stuck: it is terminating")


def test_an_admins_cordon_stays(node):
    node.patch({"spec": {"unschedulable": True}})
    with node.drain() as drain:
        node.wait_for("drained")
        node.give_back()
        assert node.cordon() == (True, False)

        drain.process.send_signal(signal.SIGUSR1)
        node.wait_for("drained")
        node.patch({"spec": {"unschedulable": None}})
        drain.wait_for(lambda: node.cordon() == (True, True), "the agent's own cordon")
        node.wait_for("drained")
        node.patch({"metadata": {"annotations": {MARK: None}}})
    with node.drain("give-back"):
        node.wait_for("given back")
    assert node.cordon() == (True, False)


def test_a_cordon_that_an_admin_renews_while_the_agent_is_away_stays(node):
    with node.drain():
        node.wait_for("drained")
    node.patch({"spec": {"unschedulable": None}})
    node.patch({"spec": {"unschedulable": True}})
    with node.drain("give-back"):
        node.wait_for("given back")
    assert node.cordon() == (True, False)


def test_waits_for_an_api_server_that_is_away_and_for_a_node_that_is_not_there(node):
    with Relay(node.cluster.port) as relay:
        node.connect(relay.port)
    node.cluster.request("DELETE", f"{NODES}/{node.name}")
    with node.drain():
        node.wait_for("the Node to be cordoned: ")
        node.connect(node.cluster.port)
        node.wait_for("the Node to be cordoned: the Node does not exist")
        node.cluster.create_node(node.name)
        node.wait_for("drained")
