"""Node disruption policies, and the optional kinds that a cluster needs for them and for pinned images."""

from typing import Any

import yaml

from beds.agent import Json
from beds.kube import Cluster
from beds.process import UPSTREAM

POLICIES = "/apis/operator.openshift.io/v1/machineconfigurations"


def actions(*words: str) -> list[Json]:
    """Each word is a type, and for some a unit: "Drain", "Reload crio.service"."""
    pairs = (word.partition(" ")[::2] for word in words)
    return [{"type": kind, **({kind.lower(): {"serviceName": unit}} if unit else {})} for kind, unit in pairs]


def rules(costs: dict[str, list[str]]) -> Json:
    """`costs` has the actions for paths, for units and for "sshkey"."""
    policy: Json = {}
    for subject, words in costs.items():
        if subject == "sshkey":
            policy[subject] = {"actions": actions(*words)}
        else:
            group, key = ("files", "path") if subject.startswith("/") else ("units", "name")
            policy.setdefault(group, []).append({key: subject, "actions": actions(*words)})
    return policy


def machine_configuration(costs: dict[str, list[str]], **spec: Any) -> Json:
    return {"apiVersion": "operator.openshift.io/v1", "kind": "MachineConfiguration",
            "metadata": {"name": "cluster"}, "spec": {"nodeDisruptionPolicy": rules(costs), **spec}}


def definition(group: str, kind: str) -> Json:
    """Upstream's CRD where that is at hand, and else one that takes any object."""
    plural = kind.lower() + "s"
    if (path := UPSTREAM / f"crds/{plural}.yaml").exists():
        crd: Json = yaml.load(path.read_text(), yaml.CSafeLoader)
        return crd
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}},
               "schema": {"openAPIV3Schema": schema}}
    return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural},
                     "versions": [version]}}


class Operator:
    """Plays the admin who edits the cluster's policy, and the operator that accepts it. Leaves none."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        cluster.define(definition("operator.openshift.io", "MachineConfiguration"))

    def __enter__(self) -> "Operator":
        self._cluster.request("POST", POLICIES, machine_configuration({}))
        return self

    def __exit__(self, *_: object) -> None:
        self._cluster.request("DELETE", f"{POLICIES}/cluster")

    def edit(self, costs: dict[str, list[str]], **spec: Any) -> None:
        current = self._cluster.request("GET", f"{POLICIES}/cluster")
        self._cluster.request("PUT", f"{POLICIES}/cluster",
                              {**current, "spec": machine_configuration(costs, **spec)["spec"]})

    def accept(self, defaults: dict[str, list[str]] | None = None) -> None:
        """Puts the spec's rules into the status, after the `defaults` for files."""
        current = self._cluster.request("GET", f"{POLICIES}/cluster")
        policy = {"sshkey": {"actions": actions("None")}, **current["spec"]["nodeDisruptionPolicy"]}
        policy["files"] = rules(defaults or {}).get("files", []) + policy.get("files", [])
        status = {"observedGeneration": current["metadata"]["generation"],
                  "nodeDisruptionPolicyStatus": {"clusterPolicies": policy}}
        self._cluster.request("PUT", f"{POLICIES}/cluster/status", {**current, "status": status})
