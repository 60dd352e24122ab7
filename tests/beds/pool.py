"""A stand-in for the machine-config controller over a whole pool: slots, verdicts and drains."""

import time
from collections.abc import Callable
from contextlib import closing

from beds.kube import CONTROLLER, NODES, PREFIX, WAIT_SECONDS, Cluster, Json, Node

WELL = {"Ready": "True", "DiskPressure": "False", "NetworkUnavailable": "False"}


class Member:
    """One version of a Node, as the controller judges it."""

    def __init__(self, node: Json) -> None:
        self.name: str = node["metadata"]["name"]
        self.node = Node.from_json(node)
        conditions = {each["type"]: each["status"] for each in node["status"].get("conditions", [])}
        self.healthy = not self.node.cordoned and all(conditions.get(key, value) == value
                                                      for key, value in WELL.items())
        self.degraded = self.node["state"] in ("Degraded", "Unreconcilable")
        self.failing = self.degraded and self.node["currentConfig"] != self.node["desiredConfig"]
        self.unavailable = not self.healthy or not (self.node.settled or self.failing)
        self.aim = self.node["desiredConfig"], self.node["desiredImage"]


class Pool:
    """Controls the Nodes with the label `label`, but only within roll(). It evicts no pods."""

    def __init__(self, cluster: Cluster, label: str, max_unavailable: int = 1) -> None:
        self._cluster = cluster
        self._list = f"{NODES}?labelSelector={label}"
        self._max_unavailable = max_unavailable
        self.target: tuple[str, str | None] = "", None
        self.members: list[Member] = []
        # Of the last roll().
        self.drained: list[str] = []
        self.most_unavailable = 0

    @property
    def updated(self) -> bool:
        return all(each.node.settled and each.aim == self.target and not each.unavailable
                   for each in self.members)

    def _patch(self, member: Member, patch: Json) -> None:
        self._cluster.request("PATCH", f"{NODES}/{member.name}?fieldManager={CONTROLLER}", patch)

    def _annotate(self, member: Member, **annotations: str | None) -> None:
        prefixed = {PREFIX + key: value for key, value in annotations.items()}
        self._patch(member, {"metadata": {"annotations": prefixed}})

    def _answer(self, member: Member) -> None:
        if request := member.node.request:
            drain = {"drain": True, "uncordon": False}[request.partition("-")[0]]
            self._patch(member, {"spec": {"unschedulable": drain}})
            self._annotate(member, lastAppliedDrain=request)
            self.drained += [member.name] * drain

    def _fill_slots(self) -> None:
        unavailable = sum(each.unavailable for each in self.members)
        stuck = sum(each.failing and each.aim == self.target for each in self.members)
        self.most_unavailable = max(self.most_unavailable, unavailable)
        waiting = [each for each in self.members if each.healthy and each.aim != self.target]
        for member in waiting[:max(self._max_unavailable - unavailable - stuck, 0)]:
            self._annotate(member, desiredConfig=self.target[0], desiredImage=self.target[1])

    def roll(self, config: str, image: str | None = None,
             until: Callable[["Pool"], bool] = lambda pool: pool.updated) -> None:
        self.target, self.drained, self.most_unavailable = (config, image), [], 0
        deadline = time.monotonic() + 5 * WAIT_SECONDS
        while time.monotonic() < deadline:
            listing = self._cluster.request("GET", self._list)
            self.members = [Member(each) for each in listing["items"]]
            self._fill_slots()
            if until(self):
                return
            for member in self.members:
                self._answer(member)
            watch = f"&watch=1&timeoutSeconds=5&resourceVersion={listing['metadata']['resourceVersion']}"
            with closing(self._cluster.send("GET", self._list + watch)) as connection:
                connection.getresponse().readline()
        raise TimeoutError(f"the pool is stuck at {[each.node for each in self.members]}")
