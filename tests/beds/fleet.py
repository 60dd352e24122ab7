"""A bare cluster with policy/cluster/self applied, agents that roll it out, and a witness of the budget."""

from __future__ import annotations

import http.client
import json
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml

from beds.agent import (API_VERSION, ROLE_LABEL, Agent, Result, check_sanitizers, environment, make_tree,
                        write_files)
from beds.kube import GROUP, NODES, PREFIX, ApiError, Cluster, Json
from beds.process import CHECKOUT, POLL_SECONDS, Daemon, wait_for

T = TypeVar("T")

POLICY = CHECKOUT / "policy/cluster/self"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/mcagent-system/leases"
POOLS = f"/apis/{GROUP}/v1/machineconfigpools"
ROLE = "node-role.kubernetes.io/"
ROLLOUT_SECONDS = 600.0

AUDIT_POLICY = """
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - {level: Metadata, userGroups: ["mcagent:nodes", "system:serviceaccounts:mcagent-system"]}
"""


class BareCluster(Cluster):
    """It has nothing of OpenShift's, and no rights but those of rollout=self."""

    def __enter__(self) -> BareCluster:
        super().__enter__()
        return self

    def _write_credentials(self) -> None:
        super()._write_credentials()
        (self._directory / "audit.yaml").write_text(AUDIT_POLICY)

    def _load_definitions(self) -> None:
        wait_for(lambda: self._answers("/api/v1/namespaces/default"), "the default namespace")
        self.apply(POLICY / "admission.yaml")
        self.apply(POLICY / "rbac.yaml")
        self.define(*yaml.safe_load_all((POLICY / "crds.yaml").read_text()))

    def certificate_for(self, node: str) -> Json:
        """A kubeconfig's user."""
        certificate, key = self._issue(f"agent-{node}", f"/O=mcagent:nodes/CN=mcagent:node:{node}",
                                       "extendedKeyUsage=clientAuth")
        return {"client-certificate": str(certificate), "client-key": str(key)}

    def token_for(self, node: str) -> Json:
        """The same, as `kubectl create token --bound-object-kind Node` gives it."""
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Node", "name": node}}
        path = "/api/v1/namespaces/mcagent-system/serviceaccounts/agent/token"
        return {"token": self.request("POST", path, {"spec": {**spec, "expirationSeconds": 86400}})
                ["status"]["token"]}

    def requests(self) -> list[Json]:
        """The audit event of each request of any agent. `node` is added."""
        events = [json.loads(line) for line in (self._directory / "audit.log").read_text().split("\n")[:-1]]
        for event in events:
            bound = event["user"].get("extra", {}).get("authentication.kubernetes.io/node-name")
            event["node"] = bound[0] if bound else event["user"]["username"].rpartition(":")[2]
        return events


@dataclass
class Member:
    name: str
    agent: Agent
    options: list[str | Path]
    daemon: Daemon | None = None
    logs: list[Path] = field(default_factory=list)

    def start(self) -> None:
        self.logs.append(self.agent.root.with_name(f"{self.name}-{len(self.logs)}.log"))
        self.daemon = Daemon(self.agent.command(*self.options), self.logs[-1], environment())

    def kill(self) -> None:
        if self.daemon is not None:
            self.daemon.process.kill()
            self.daemon.process.wait()
        self.daemon = None

    def log(self) -> str:
        return "".join(path.read_text(errors="replace") for path in self.logs)

    def run(self, *args: str, expect: int | None = 0) -> Result:
        return self.agent.run(*args, *self.options, expect=expect)

    def read(self, path: str) -> str | None:
        with suppress(FileNotFoundError):
            return (self.agent.root / path.lstrip("/")).read_text()
        return None


class Fleet:
    """One pool, which takes the Nodes and MachineConfigs of its own role. Use it in a `with` statement."""

    def __init__(self, cluster: BareCluster, directory: Path, pool: str, **spec: Any) -> None:
        self.cluster = cluster
        self.directory = directory
        self.pool = pool
        self.members: dict[str, Member] = {}
        self.settings = "quiet-period-ms=200\nelection-timeout-s=3\n"
        self.patience_seconds = ROLLOUT_SECONDS
        self.poll_seconds = 4 * POLL_SECONDS
        self._made: list[str] = []
        self.put({"apiVersion": API_VERSION, "kind": "MachineConfigPool", "metadata": {"name": pool},
                  "spec": {"nodeSelector": {"matchLabels": {ROLE + pool: ""}},
                           "machineConfigSelector": {"matchLabels": {ROLE_LABEL: pool}}, **spec}})

    def __enter__(self) -> Fleet:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        running = [member.daemon for member in self.members.values() if member.daemon is not None]
        for daemon in running:
            daemon.process.terminate()
        # A second SIGTERM would kill one that is just leaving.
        statuses = [daemon.process.wait(self.patience_seconds) for daemon in running]
        for member in self.members.values():
            if failure is not None:
                print(f"== {member.name}\n{member.log()[-3000:]}")
            check_sanitizers(member.log())
        leases = self.cluster.request("GET", LEASES)["items"]
        for path in self._made + [f"{LEASES}/{lease['metadata']['name']}" for lease in leases]:
            with suppress(ApiError):
                self.cluster.request("DELETE", path)
        assert failure is not None or not any(statuses), f"the services exited with {statuses}"

    def put(self, manifest: Json) -> None:
        """Creates or replaces an object of a kind with no namespace, until the fleet ends."""
        collection = f"/apis/{manifest['apiVersion']}/{manifest['kind'].lower()}s"
        path = f"{collection}/{manifest['metadata']['name']}"
        if path in self._made:
            version = self.cluster.request("GET", path)["metadata"]["resourceVersion"]
            metadata = {**manifest["metadata"], "resourceVersion": version}
            self.cluster.request("PUT", path, {**manifest, "metadata": metadata})
        else:
            self.cluster.request("POST", collection, manifest)
            self._made.append(path)

    def add_node(self, name: str, labels: Mapping[str, str] | None = None) -> None:
        labels = {ROLE + self.pool: ""} if labels is None else labels
        self.cluster.request("POST", NODES, {"metadata": {"name": name, "labels": labels},
                                             "status": {"conditions": [{"type": "Ready", "status": "True"}]}})
        self._made.append(f"{NODES}/{name}")

    def add(self, name: str, labels: Mapping[str, str] | None = None, *, root: Path | None = None,
            by_token: bool = False, port: int | None = None) -> Member:
        """A Node, and its host, whose agent has yet to be started. `root` is a sysroot, `port` a relay's."""
        self.add_node(name, labels)
        user = self.cluster.token_for(name) if by_token else self.cluster.certificate_for(name)
        kubeconfig = self.directory / f"{name}.kubeconfig"
        kubeconfig.write_text(self.cluster.kubeconfig(user=user).replace(
            f"127.0.0.1:{self.cluster.port}", f"127.0.0.1:{port or self.cluster.port}"))
        options: list[str | Path] = ["--kubeconfig", kubeconfig, "--node-name", name, "--rollout", "self"]
        if root is None:
            root = make_tree(self.directory / name)
            write_files(root, {"etc/mcagent/mcagent.conf": self.settings})
            options += ["--os-backend", "none"]
        self.members[name] = Member(name, Agent(root), options)
        return self.members[name]

    def start(self) -> None:
        for member in self.members.values():
            member.start()

    def edit_pool(self, annotations: Mapping[str, str | None] | None = None, **spec: Any) -> None:
        self.cluster.request("PATCH", f"{POOLS}/{self.pool}",
                             {"metadata": {"annotations": annotations or {}}, "spec": spec})

    def cordon(self, name: str, cordoned: bool = True) -> None:
        self.cluster.request("PATCH", f"{NODES}/{name}", {"spec": {"unschedulable": cordoned}})

    def set_ready(self, name: str, ready: bool) -> None:
        self.cluster.request("PATCH", f"{NODES}/{name}/status",
                             {"status": {"conditions": [{"type": "Ready", "status": str(ready)}]}})

    def node(self, name: str) -> Json:
        return summarize_node(self.cluster.request("GET", f"{NODES}/{name}"))

    def nodes(self) -> dict[str, Json]:
        return {node["metadata"]["name"]: summarize_node(node)
                for node in self.cluster.request("GET", NODES)["items"]}

    def leases(self, role: str) -> dict[str, str]:
        """The holder of each that has one."""
        items = self.cluster.request("GET", f"{LEASES}?labelSelector=mcagent/role={role}")["items"]
        return {item["metadata"]["name"]: item["spec"]["holderIdentity"] for item in items
                if "holderIdentity" in item["spec"]}

    def holders(self) -> set[str]:
        return set(self.leases("slot").values())

    def elected(self) -> str:
        return wait_for(lambda: self.leases("leader").get(f"{self.pool}.leader"), "an election")

    def status(self) -> Json:
        """With each condition under its type."""
        status: Json = self.cluster.request("GET", f"{POOLS}/{self.pool}").get("status", {})
        return {**status, **{each["type"]: each for each in status.get("conditions", [])}}

    def wait_for(self, condition: Callable[[], T | None], what: str) -> T:
        """It asks seldom, since the agents need the processor more."""
        def checked() -> T | None:
            for member in self.members.values():
                assert member.daemon is None or member.daemon.process.poll() is None, member.log()
            value = condition()
            time.sleep(0 if value else self.poll_seconds)
            return value

        return wait_for(checked, what, self.patience_seconds)

    def wait_for_condition(self, kind: str, **fields: str) -> Json:
        def met() -> Json | None:
            status = self.status()
            return status if status.get(kind, {}).items() >= {"status": "True", **fields}.items() else None

        return self.wait_for(met, f"{kind} {fields}")

    def wait_until_updated(self, before: Json | None = None) -> Json:
        """Until all nodes have another config than in the status `before`, and have released their slots."""
        def updated() -> Json | None:
            status = self.status()
            done = (status.get("Updated", {}).get("status") == "True" and not self.holders()
                    and status["configuration"] != (before or {}).get("configuration"))
            return status if done else None

        return self.wait_for(updated, "the pool to be updated")


def summarize_node(node: Json) -> Json:
    """Its annotations without their prefixes, and `unschedulable` and `ready`."""
    annotations = node["metadata"].get("annotations", {})
    conditions = node["status"].get("conditions", [])
    return {**{key.removeprefix(PREFIX).removeprefix("mcagent/"): annotations[key] for key in annotations},
            "unschedulable": node["spec"].get("unschedulable", False),
            "ready": all(each["status"] == "True" for each in conditions if each["type"] == "Ready")}


@dataclass(frozen=True)
class Admission:
    """The moment at which a node got a slot."""

    node: str
    unavailable: frozenset[str]  # that one, other holders, and the nodes that were down or cordoned


class Witness:
    """Watches Nodes and Leases as an admin. Both are in one etcd, so their versions give the true order."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._events: list[tuple[int, str, dict[str, Json | None], bool]] = []
        self._sockets: dict[str, socket.socket] = {}
        self._stopping = False
        self._threads = [threading.Thread(target=self._follow, args=(path,), daemon=True)
                         for path in (NODES, LEASES)]

    def __enter__(self) -> Witness:
        for thread in self._threads:
            thread.start()
        wait_for(lambda: len(self._sockets) == len(self._threads), "the witness's watches")
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        while any(thread.is_alive() for thread in self._threads):
            for each in list(self._sockets.values()):
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
            time.sleep(POLL_SECONDS)

    def _follow(self, path: str) -> None:
        while not self._stopping:
            with suppress(OSError, http.client.HTTPException, ApiError, json.JSONDecodeError):
                self._watch(path)
            time.sleep(POLL_SECONDS)

    def _watch(self, path: str) -> None:
        listing = self._cluster.request("GET", path)
        version = listing["metadata"]["resourceVersion"]
        self._events.append((int(version), path,
                             {each["metadata"]["name"]: each for each in listing["items"]}, True))
        with closing(self._cluster.send("GET", f"{path}?watch=1&resourceVersion={version}")) as connection:
            connection.sock.settimeout(None)
            self._sockets[path] = connection.sock
            for event in map(json.loads, connection.getresponse()):
                if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                    return
                metadata = event["object"]["metadata"]
                change = {metadata["name"]: None if event["type"] == "DELETED" else event["object"]}
                self._events.append((int(metadata["resourceVersion"]), path, change, False))

    def _replay(self) -> Iterator[tuple[dict[str, Json], set[str]]]:
        """The Nodes, and those that hold a slot, after each change."""
        objects: dict[str, dict[str, Json | None]] = {NODES: {}, LEASES: {}}
        for _, path, change, whole in sorted(self._events, key=lambda event: event[0]):
            objects[path] = {**({} if whole else objects[path]), **change}
            nodes = {name: summarize_node(node) for name, node in objects[NODES].items() if node}
            yield nodes, {lease["spec"].get("holderIdentity") for name, lease in objects[LEASES].items()
                          if lease and ".slot-" in name} & set(nodes)

    def admissions(self) -> list[Admission]:
        found = []
        before: set[str] = set()
        for nodes, holders in self._replay():
            out = holders | {name for name, node in nodes.items()
                             if node["unschedulable"] or not node["ready"]}
            found += [Admission(name, frozenset(out)) for name in sorted(holders - before)]
            before = holders
        return found

    def story(self, name: str) -> list[str]:
        """What has happened to one Node, in order."""
        words = ("release", "slot"), ("uncordon", "cordon"), ("", "Done")
        told, before = [], (False, False, False)
        for nodes, holders in self._replay():
            node = nodes.get(name, {})
            now = name in holders, node.get("unschedulable", False), node.get("state") == "Done"
            told += [pair[new] for old, new, pair in zip(before, now, words) if old != new and pair[new]]
            before = now
        return told

    def most_draining(self) -> int:
        """The most nodes that agents had cordoned at once. This takes no word from the Leases."""
        return max(sum("cordoned" in node for node in nodes.values()) for nodes, _ in self._replay())
