"""A guest as the Node of a cluster, and the steps that the stories about it share."""

import json
from collections.abc import Callable
from typing import Any

from beds import kube
from beds.agent import Json, machine_config
from beds.guest import BOOT_SECONDS, Guest
from beds.guest_images import Images
from beds.images import Stream

NODE = "guest"
FIRST_CONFIG = "rendered-worker-0"


class GuestNode:
    def __init__(self, guest: Guest, cluster: kube.Cluster, controller: kube.Controller, images: Images,
                 streams: dict[str, Stream]) -> None:
        self.guest = guest
        self.cluster = cluster
        self.controller = controller
        self.registry = images.registry
        self.streams = streams
        self._earlier_requests = len(self.registry.requests())

    def desire(self, name: str, **fields: Any) -> None:
        self.cluster.create_machine_config(name, machine_config(name, **fields)["spec"])
        self.controller.set_desired(name)

    def wait_for(self, condition: Callable[[kube.Node], object], what: str) -> kube.Node:
        """Returns the Node once it meets `condition`, and fails as soon as it reports a new problem."""
        known = self.controller.node()["reason"]

        def decided(node: kube.Node) -> bool:
            return bool(condition(node) or (node["reason"] and node["reason"] != known))

        node = self.controller.wait_for(decided, what, 2 * BOOT_SECONDS)
        assert condition(node), f"instead of {what}: {node}"
        return node

    def wait_for_drain_request(self, name: str) -> kube.Node:
        return self.wait_for(lambda node: node.request == f"drain-{name}", "the request to drain")

    def wait_until_done(self, name: str) -> None:
        node = self.wait_for(lambda node: node.settled, "Done")
        assert (node["currentConfig"], node["reason"] or "", node.cordoned) == (name, "", False)
        assert self.guest.run("systemctl is-system-running --wait || systemctl --failed") == "running"

    def drain_and_reboot(self, name: str, boots: int = 1) -> None:
        """Answers the request to drain, and expects Done after that many `boots`."""
        before = self.guest.boots
        self.wait_for_drain_request(name)
        self.controller.answer(f"drain-{name}")
        self.wait_until_done(name)
        assert self.guest.boots == before + boots

    def status(self) -> Json:
        report: Json = json.loads(self.guest.run("mcagent status --json || true"))
        return report

    def deployment(self, pattern: str = r"^\*") -> str:
        """The directory of the deployment whose line in `ostree admin status` matches."""
        name = self.guest.run(f"ostree admin status | grep -E '{pattern}' |"
                              "grep -oE '[0-9a-f]{64}\\.[0-9]+'")
        return f"/ostree/deploy/default/deploy/{name}"

    def drains(self) -> list[str]:
        requests = self.controller.values("desiredDrain")
        return [each for each in requests if each and each.startswith("drain-")]

    def disruptions(self) -> tuple[list[str], str]:
        """What a drain, a reboot or a staged deployment would alter."""
        return self.drains(), self.guest.run("cat /proc/sys/kernel/random/boot_id\n"
                                             "ls /ostree/deploy/default/deploy")

    def pulled_blobs(self) -> list[str]:
        """The digest of each blob that this guest has asked for, as often as it has."""
        return [path.rpartition("/")[2] for method, path in self.registry.requests()[self._earlier_requests:]
                if method == "GET" and "/blobs/" in path]
