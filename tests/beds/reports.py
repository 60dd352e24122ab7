"""What an agent reports beside its annotations: metrics, Events and the MachineConfigNode."""

import re
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

from beds.agent import Json, write_files
from beds.kube import ApiError, Cluster, free_ports
from beds.parts import need
from beds.process import wait_for

CONFIG_NODES = "/apis/machineconfiguration.openshift.io/v1/machineconfignodes"


class Metrics:
    """Has the host whose /etc is `etc` serve them on a free port."""

    def __init__(self, etc: Path, *settings: str) -> None:
        [self.port] = free_ports(1)
        lines = ["quiet-period-ms=50", f"metrics-address=127.0.0.1:{self.port}", *settings]
        write_files(etc, {"mcagent/mcagent.conf.d/metrics.conf": "\n".join(lines)})

    def page(self) -> str:
        """Empty while nothing listens."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), opener.open(f"http://127.0.0.1:{self.port}/metrics", timeout=60) as answer:
            return str(answer.read().decode())
        return ""

    def samples(self) -> dict[str, float]:
        """By their names with labels, as on the page."""
        pairs = (line.rsplit(" ", 1) for line in self.page().splitlines() if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}

    def wait_for(self, start: str, least: float = 1) -> dict[str, float]:
        """All samples, once one whose name begins with `start` has reached `least`."""
        def look() -> dict[str, float] | None:
            samples = self.samples()
            found = any(name.startswith(start) and value >= least for name, value in samples.items())
            return samples if found else None

        return wait_for(look, start)

    def complaints(self) -> list[str]:
        """The metrics that promtool objects to. A page that it cannot parse fails the test."""
        need("promtool")
        page = self.page()
        done = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True, text=True)
        assert page and done.returncode in (0, 3), done.stderr
        return re.findall(r"^\S+", done.stdout + done.stderr, re.MULTILINE)


def events_of(cluster: Cluster, node: str) -> list[Json]:
    """In the order of their last writes."""
    items = cluster.request("GET", f"/api/v1/events?fieldSelector=involvedObject.name={node}")["items"]
    return sorted(items, key=lambda event: int(event["metadata"]["resourceVersion"]))


def wait_for_event(cluster: Cluster, node: str, reason: str, text: str = "", count: int = 1) -> Json:
    def look() -> Json | None:
        return next((event for event in events_of(cluster, node)
                     if event["reason"] == reason and text in event["message"] and event["count"] >= count),
                    None)

    return wait_for(look, f"the Event {reason}")


class ConfigNode:
    """The MachineConfigNode of one Node."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster = cluster
        self._name = name
        self.path = f"{CONFIG_NODES}/{name}"

    def read(self) -> Json:
        """Empty while there is none, which can outlast an update: the server holds back a creation for two
        seconds if the kind is new."""
        with suppress(ApiError):
            return self._cluster.request("GET", self.path)
        return {}

    def status(self) -> Json:
        status: Json = self.read().get("status", {})
        return status

    def conditions(self) -> dict[str, Json]:
        return {each["type"]: each for each in self.status().get("conditions", [])}

    def wait_for(self, **wanted: str) -> dict[str, Json]:
        """Until these are all the conditions that are not False, but for those of pinned images."""
        def present() -> dict[str, str]:
            return {name: each["status"] for name, each in self.conditions().items()
                    if each["status"] != "False" and not name.startswith("Pinned")}

        try:
            wait_for(lambda: present() == wanted, f"the conditions {wanted}")
        except TimeoutError as error:
            raise TimeoutError(f"{error}; they are {present()}") from None
        return self.conditions()

    def wait_for_problem(self, code: str) -> None:
        wait_for(lambda: code in self.conditions().get("NodeDegraded", {}).get("message", ""), code)

    def set_conditions(self, **statuses: str) -> None:
        """As another writer would."""
        def write() -> Json | None:
            present = self.read()
            kept = [each for each in present["status"]["conditions"] if each["type"] not in statuses]
            added = [{"type": name, "status": status, "reason": "Theirs", "message": "",
                      "lastTransitionTime": "2020-01-01T00:00:00Z"} for name, status in statuses.items()]
            with suppress(ApiError):
                return self._cluster.request("PATCH", f"{self.path}/status", {
                    "metadata": {"resourceVersion": present["metadata"]["resourceVersion"]},
                    "status": {"conditions": kept + added}})
            return None

        wait_for(write, "a write with no conflict")

    def writes(self) -> int:
        """How often the agent has tried to patch it."""
        return self._cluster.agent_requests(self._name, ("machineconfignodes",)).count("patch")
