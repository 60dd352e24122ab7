"""The switch of one node, under the real DaemonSet controller. The test plays scheduler and kubelet."""

import secrets
from contextlib import suppress

import yaml

from beds.kube import NODES, ApiError
from beds.process import CHECKOUT, wait_for
from beds.workloads import CONTAINERS, controller_manager

LABEL = "mcagent/managed"
READY = {"type": "Ready", "status": "True"}


def test_a_labelled_node_loses_the_daemons_pod_and_the_rollout_still_ends(cluster, tmp_path):
    space = f"operator-{secrets.token_hex(4)}"
    canary, other = f"{space}-canary", f"{space}-other"
    daemon_sets = f"/apis/apps/v1/namespaces/{space}/daemonsets"
    pods = f"/api/v1/namespaces/{space}/pods"
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": space}})
    for name in canary, other:
        cluster.request("POST", NODES, {"metadata": {"name": name, "labels": {space: ""}}})
    cluster.request("POST", daemon_sets, {"metadata": {"name": "daemon"}, "spec": {
        "selector": {"matchLabels": {"app": "daemon"}},
        "template": {"metadata": {"labels": {"app": "daemon"}}, "spec": {
            "containers": CONTAINERS, "nodeSelector": {space: ""},
            "tolerations": [{"operator": "Exists"}]}}}})

    def label(value):
        cluster.request("PATCH", f"{NODES}/{canary}", {"metadata": {"labels": {LABEL: value}}})

    def run_pod(pod, node):
        name = pod["metadata"]["name"]
        if "deletionTimestamp" in pod["metadata"]:
            cluster.request("DELETE", f"{pods}/{name}?gracePeriodSeconds=0")
        elif "nodeName" not in pod["spec"]:
            cluster.request("POST", f"{pods}/{name}/binding",
                            {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}})
        elif pod["status"]["phase"] != "Running":
            cluster.request("PATCH", f"{pods}/{name}/status",
                            {"status": {"phase": "Running", "conditions": [READY]}})

    def run_pods():
        """Returns their nodes."""
        nodes = set()
        for pod in cluster.request("GET", pods)["items"]:
            [required] = pod["spec"]["affinity"]["nodeAffinity"].values()
            [node] = required["nodeSelectorTerms"][0]["matchFields"][0]["values"]
            nodes.add(node)
            # The controller may have deleted it by now.
            with suppress(ApiError):
                run_pod(pod, node)
        return nodes

    def is_rolled_out_on(*nodes):
        """By the condition that the operator waits for."""
        running = run_pods()
        found = cluster.request("GET", f"{daemon_sets}/daemon")
        status = found["status"]
        return (running == set(nodes) and status.get("observedGeneration") == found["metadata"]["generation"]
                and status.get("updatedNumberScheduled") == status["desiredNumberScheduled"] == len(nodes)
                and not status.get("numberUnavailable"))

    with controller_manager(cluster, tmp_path, "daemonset"):
        wait_for(lambda: is_rolled_out_on(canary, other), "the first rollout", 120)
        cluster.request("PATCH", f"{daemon_sets}/daemon",
                        yaml.safe_load((CHECKOUT / "examples/openshift/daemonset-patch.yaml").read_text()))
        wait_for(lambda: is_rolled_out_on(canary, other), "the patch's rollout")
        label("")
        wait_for(lambda: is_rolled_out_on(other), "the canary's pod to go")
        label(None)
        wait_for(lambda: is_rolled_out_on(canary, other), "the canary's pod to come back")
    cluster.request("DELETE", f"{daemon_sets}/daemon")
