"""A sysroot with the agent and one MachineConfig, for the tests of the native back end."""

import re
from pathlib import Path
from typing import Any

from beds.agent import Agent, Result, machine_config, snapshot, write_manifests
from beds.sysroot import Sysroot


class OsHost:
    """Each method takes the arguments of machine_config(), and makes that the whole desired state."""

    def __init__(self, sysroot: Sysroot, manifests: Path) -> None:
        self.sysroot = sysroot
        self.agent = Agent(sysroot.path)
        self._manifests = manifests
        self._staged = sysroot.path / "ostree/mcagent-staged"

    def _source(self, config: dict[str, Any]) -> Path:
        return write_manifests(self._manifests / "os.yaml", machine_config("50-os", **config)).parent

    def plan(self, expect: int = 0, **config: Any) -> Result:
        return self.agent.plan(self._source(config), expect=expect)

    def apply(self, **config: Any) -> Path:
        """Returns the root of the default deployment afterwards."""
        assert self.agent.apply(self._source(config)).json["state"] == "Done"
        return self.sysroot.default

    def stage(self, **config: Any) -> str:
        """Stops before the reboot, and returns the staged commit."""
        self.agent.apply(self._source(config), "--no-reboot")
        return str(re.findall(r"^commit=(.*)", self._staged.read_text(), re.MULTILINE)[0])

    def refuse(self, *codes: str, **config: Any) -> str:
        """Expects exactly these problems, with nothing staged or changed. Returns their messages."""
        deployments, etc = self.sysroot.deployments, snapshot(self.sysroot.etc)
        result = self.agent.apply(self._source(config), expect=1)
        assert sorted(result.codes) == sorted(codes), result.output
        assert not self._staged.exists()
        assert self.sysroot.deployments == deployments
        assert snapshot(self.sysroot.etc) == etc
        return "\n".join(problem["message"] for problem in result.json["problems"])

    def cached_layers(self) -> set[str]:
        """Their digests."""
        return {ref.replace("-", ":") for ref in self.sysroot.ostree("refs", "mcagent/layer").split()}


def version_of(root: Path) -> str:
    """The VERSION_ID of the deployment at `root`."""
    lines = (root / "usr/lib/os-release").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines)["VERSION_ID"]
