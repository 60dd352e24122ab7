"""The service under a controller: how soon a harmless change is Done, and what it costs while idle."""

import http.client
import itertools
import json
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from beds import kube
from beds.agent import Agent, Json, file, machine_config, make_tree
from beds.kube_host import HARMLESS_FILE
from beds.node_policy import Operator, definition
from beds.process import Daemon, run
from bench.harness import WrongResult, race
from bench.table import Figure, Row
from bench.workload import real_size

ROUNDS = 21
REST_SECONDS = 0.2
IDLE_SECONDS = 120
WARMING_UPDATES = 100
UPDATES = 1000
WATCHDOG_US = 180_000_000  # as in mcagent.service
KINDS = "MachineConfigNode", "PinnedImageSet", "ControllerConfig"


class Node:
    """A tree with its service, whose configs are `base` and a pull secret that differs in each."""

    def __init__(self, cluster: kube.Cluster, root: Path, base: Json) -> None:
        self.cluster = cluster
        self.root = make_tree(root)
        self.name = root.name
        self.path = f"{kube.NODES}/{self.name}"
        self._base = base["spec"]["config"]
        self._serials = itertools.count()
        cluster.create_node(self.name)

    @contextmanager
    def service(self) -> Iterator[Daemon]:
        kubeconfig = self.root.with_suffix(".kubeconfig")
        kubeconfig.write_text(self.cluster.kubeconfig())
        command = Agent(self.root).command(
            "--os-backend=none", f"--kubeconfig={kubeconfig}", f"--node-name={self.name}",
            f"--metrics-address=127.0.0.1:{kube.free_ports(1)[0]}", "--kubelet-health-url=off")
        daemon = Daemon(command, self.root.with_suffix(".log"), {"WATCHDOG_USEC": str(WATCHDOG_US)})
        try:
            with kube.Controller(self.cluster, self.name) as controller:
                controller.set_desired(self._create_config())
                controller.wait_until_settled()
            yield daemon
        finally:
            daemon.stop()

    def _create_config(self) -> str:
        name = f"rendered-{self.name}-{next(self._serials)}"
        secret = file(HARMLESS_FILE, json.dumps({"for": name}))
        files = [*self._base.get("storage", {}).get("files", []), secret]
        self.cluster.create_machine_config(name, {"config": {**self._base, "storage": {"files": files}}})
        return name

    def _connect(self) -> tuple[http.client.HTTPSConnection, str]:
        """An open connection, and a version to watch from. An idle Node's own may be too old for that."""
        connection = self.cluster.send("GET", f"{kube.NODES}?fieldSelector=metadata.name={self.name}")
        return connection, json.load(connection.getresponse())["metadata"]["resourceVersion"]

    def _annotate(self, connection: http.client.HTTPSConnection, key: str, value: str) -> None:
        connection.request("PATCH", self.path, json.dumps({"metadata": {"annotations": {key: value}}}),
                           {"Authorization": f"Bearer {self.cluster.admin_user['token']}",
                            "Content-Type": "application/merge-patch+json"})
        if json.load(connection.getresponse())["metadata"]["annotations"][key] != value:
            raise WrongResult(f"the Node did not take the annotation {key}")

    def patch(self, rest: float) -> float:
        """The round trip of one patch, on a connection that is open already."""
        with closing(self._connect()[0]) as connection:
            time.sleep(rest)
            start = time.perf_counter()
            self._annotate(connection, "example.com/serial", str(next(self._serials)))
            return time.perf_counter() - start

    def update(self, rest: float = 0) -> float:
        """From sending desiredConfig until a watch shows Done. The uncordon is answered at once."""
        name = self._create_config()
        connection, version = self._connect()
        query = f"watch=1&fieldSelector=metadata.name={self.name}&resourceVersion={version}"
        with closing(connection), closing(self.cluster.send("GET", f"{kube.NODES}?{query}")) as watch:
            nodes = (kube.Node.from_json(json.loads(line)["object"]) for line in watch.getresponse())
            time.sleep(rest)
            start = time.perf_counter()
            self._annotate(connection, f"{kube.PREFIX}desiredConfig", name)
            for node in nodes:
                if node.request == f"uncordon-{name}":
                    self._annotate(connection, f"{kube.PREFIX}lastAppliedDrain", node.request)
                elif node.request or node["reason"] or node["currentConfig"] == name:
                    break
            taken = time.perf_counter() - start
        if not node.settled or json.loads((self.root / HARMLESS_FILE[1:]).read_text()) != {"for": name}:
            raise WrongResult(f"{name} was not applied: {node}")
        return taken


def memory(service: Daemon, field: str) -> Figure:
    """Read from the page tables, since the counters in /proc/PID/status lag."""
    text = Path(f"/proc/{service.process.pid}/smaps_rollup").read_text()
    return Figure([int(re.findall(rf"^{field}: +(\d+) kB", text, re.MULTILINE)[0]) * 1024 / 1e6], "MB")


def wake_ups(service: Daemon) -> int:
    """How often its threads have gone to sleep."""
    return sum(int(re.findall(r"^voluntary_ctxt_switches:\s+(\d+)", path.read_text(), re.MULTILINE)[0])
               for path in Path(f"/proc/{service.process.pid}/task").glob("*/status"))


def descriptors(service: Daemon) -> Figure:
    return Figure([len(list(Path(f"/proc/{service.process.pid}/fd").iterdir()))], "")


def wait_until_quiet(service: Daemon) -> None:
    """Events and the like are still sent after Done."""
    def is_quiet() -> bool:
        before = wake_ups(service)
        time.sleep(1)
        return wake_ups(service) == before

    service.wait_for(is_quiet, "it fell quiet")


def latency_rows(cluster: kube.Cluster, disk: Path, memory_disk: Path, base: Json) -> Iterator[Row]:
    unflushed, durable = Node(cluster, memory_disk / "unflushed", base), Node(cluster, disk / "durable", base)
    with unflushed.service(), durable.service():
        ours, on_disk, patch = race(disk, lambda _: unflushed.update(REST_SECONDS),
                                    lambda _: durable.update(REST_SECONDS),
                                    lambda _: unflushed.patch(REST_SECONDS), rounds=ROUNDS)
    yield Row("Annotation to `Done`, without flushes (tmpfs)", ours, "one patch of the Node", patch, 10)
    yield Row("The same on the disk", on_disk, "one patch of the Node", patch)


def growth_rows(node: Node) -> Iterator[Row]:
    readings = []
    with node.service() as service:
        for count in WARMING_UPDATES, UPDATES:
            for _ in range(count):
                node.update()
            wait_until_quiet(service)
            readings.append((memory(service, "Anonymous"), descriptors(service)))
    for what, before, after, bound in zip(("Anonymous memory", "Open descriptors"), *readings, (1.02, 1)):
        yield Row(f"{what} after {UPDATES:,} more updates", after, f"after {WARMING_UPDATES}", before, bound)


def idle_rows(cluster: kube.Cluster, disk: Path, memory_disk: Path, base: Json) -> Iterator[Row]:
    """Another Node goes through its updates meanwhile."""
    node = Node(cluster, disk / "idle", base)
    with node.service() as service:
        node.update()
        wait_until_quiet(service)
        start, before = time.monotonic(), wake_ups(service)
        growth = list(growth_rows(Node(cluster, memory_disk / "busy", machine_config("empty"))))
        time.sleep(max(0, start + IDLE_SECONDS - time.monotonic()))
        rate = (wake_ups(service) - before) * 60 / (time.monotonic() - start)

        yield Row("Idle on a cluster, after an update: resident memory", memory(service, "Rss"), at_most=20)
        yield Row("Of that, anonymous", memory(service, "Anonymous"), at_most=4)
        yield Row("Wake-ups a minute", Figure([rate], ""), at_most=6)
        node.update()
    yield from growth


def rows(disk: Path) -> Iterator[Row]:
    memory_disk = disk / "tmpfs"
    run("mount", "--mkdir", "--types=tmpfs", "tmpfs", memory_disk)
    base = real_size(disk / "workload").manifest
    with kube.Cluster(memory_disk / "cluster") as cluster:
        cluster.define(*(definition(kube.GROUP, kind) for kind in KINDS))
        with Operator(cluster) as operator:
            operator.accept({HARMLESS_FILE: ["None"]})
            yield from latency_rows(cluster, disk, memory_disk, base)
            yield from idle_rows(cluster, disk, memory_disk, base)
