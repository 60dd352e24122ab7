"""A host under --root that is a Node of the bed's cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from beds.agent import Agent, Json, Result, file, machine_config
from beds.kube import Cluster, Controller
from beds.process import Daemon

DRAINING_FILE = "/etc/example.conf"
HARMLESS_FILE = "/var/lib/kubelet/config.json"


class Host:
    def __init__(self, cluster: Cluster, controller: Controller, agent: Agent) -> None:
        self.cluster = cluster
        self.controller = controller
        self.agent = agent
        self.backend = "none"
        self.name = controller.name
        self.kubeconfig = agent.root.with_name("kubeconfig")
        self.write_kubeconfig(cluster.kubeconfig())

    def write_kubeconfig(self, text: str) -> None:
        partial = self.kubeconfig.with_suffix(".partial")
        partial.write_text(text)
        partial.replace(self.kubeconfig)

    def config_name(self, label: str) -> str:
        return f"rendered-{self.name}-{label}"

    def create_config(self, label: str, *files: Json, **spec: Any) -> str:
        """Returns its name. Unless `files` are given, it writes `label` to a file that needs a drain."""
        name = self.config_name(label)
        manifest = machine_config(name, files=files or [file(DRAINING_FILE, label)], **spec)
        self.cluster.create_machine_config(name, manifest["spec"])
        return name

    def read(self, path: str = DRAINING_FILE) -> str | None:
        target = self.agent.root / path.lstrip("/")
        return target.read_text() if target.exists() else None

    def writes(self) -> int:
        """How often the agent has tried to write the Node."""
        return sum(verb not in ("get", "list", "watch") for verb in self.cluster.agent_requests(self.name))

    def options(self) -> list[str | Path]:
        return ["--os-backend", self.backend, "--kubeconfig", self.kubeconfig, "--node-name", self.name]

    def once(self, *args: str, expect: int = 0) -> Result:
        return self.agent.run("--once", "--json", *self.options(), *args, expect=expect)

    @contextmanager
    def service(self, env: dict[str, str] | None = None) -> Iterator[Daemon]:
        with self.agent.service(*self.options(), env=env) as daemon:
            yield daemon

    def settle_on(self, config: str, image: str | None = None) -> None:
        self.controller.set_desired(config, image)
        self.controller.wait_until_settled()

    @contextmanager
    def settled_service(self, env: dict[str, str] | None = None) -> Iterator[Daemon]:
        """The service, once it has brought the host to the config "old"."""
        with self.service(env) as daemon:
            self.settle_on(self.create_config("old"))
            yield daemon
