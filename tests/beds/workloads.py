"""Pods and their budgets, under the real kube-controller-manager. The test plays the kubelet."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from beds.kube import Cluster, Json, MissingProgram, find_program
from beds.parts import missing
from beds.process import Daemon, wait_for

CONTAINERS = [{"name": "main", "image": "registry.example/app"}]


@contextmanager
def controller_manager(cluster: Cluster, directory: Path, *controllers: str) -> Iterator[Daemon]:
    try:
        program = find_program("kube-controller-manager", "it comes with kube-apiserver")
    except MissingProgram as error:
        missing(str(error))
    kubeconfig = directory / "controller-manager.kubeconfig"
    kubeconfig.write_text(cluster.kubeconfig(user={"token": cluster._admin_token}))
    daemon = Daemon([program, f"--kubeconfig={kubeconfig}", f"--controllers={','.join(controllers)}",
                     "--leader-elect=false", "--secure-port=0"], directory / "controller-manager.log")
    try:
        yield daemon
    finally:
        daemon.stop()


class Workloads:
    """A new namespace, whose pods are on `node` unless they say otherwise."""

    def __init__(self, cluster: Cluster, node: str) -> None:
        self._cluster = cluster
        self._node = node
        self.namespace = f"apps-{secrets.token_hex(4)}"
        self._pods = f"/api/v1/namespaces/{self.namespace}/pods"
        self._budgets = f"/apis/policy/v1/namespaces/{self.namespace}/poddisruptionbudgets"
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})

    def run(self, name: str, metadata: Json | None = None, phase: str = "Running", **spec: Any) -> None:
        """Its label `app` is its name up to the first "-"."""
        self._cluster.request("POST", self._pods, {
            "metadata": {"name": name, "labels": {"app": name.partition("-")[0]}, **(metadata or {})},
            "spec": {"nodeName": self._node, "containers": CONTAINERS, **spec}})
        self._cluster.request("PATCH", f"{self._pods}/{name}/status", {
            "status": {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}})

    def replicate(self, app: str) -> None:
        """A ReplicaSet of one pod, which names the node and so ignores a cordon."""
        self._cluster.request("POST", f"/apis/apps/v1/namespaces/{self.namespace}/replicasets", {
            "metadata": {"name": app},
            "spec": {"selector": {"matchLabels": {"app": app}},
                     "template": {"metadata": {"labels": {"app": app}},
                                  "spec": {"nodeName": self._node, "containers": CONTAINERS}}}})
        wait_for(self.pods, "the ReplicaSet's pod")

    def protect(self, app: str, available: int, name: str | None = None) -> None:
        name = name or app
        self._cluster.request("POST", self._budgets, {
            "metadata": {"name": name},
            "spec": {"minAvailable": available, "selector": {"matchLabels": {"app": app}}}})
        path = f"{self._budgets}/{name}"
        wait_for(lambda: bool(self._cluster.request("GET", path)["status"]["currentHealthy"]),
                 "the budget's status")

    def unprotect(self, *names: str) -> None:
        for name in names:
            self._cluster.request("DELETE", f"{self._budgets}/{name}")

    def pods(self) -> dict[str, Json]:
        """The metadata of each, by its name."""
        items = self._cluster.request("GET", self._pods)["items"]
        return {item["metadata"]["name"]: item["metadata"] for item in items}

    def terminating(self) -> set[str]:
        return {name for name, metadata in self.pods().items() if "deletionTimestamp" in metadata}

    def remove(self, *names: str) -> None:
        """As the kubelet does once their containers have stopped."""
        for name in names:
            self._cluster.request("DELETE", f"{self._pods}/{name}?gracePeriodSeconds=0")
