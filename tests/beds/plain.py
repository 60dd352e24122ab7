"""For tests on a plain tree: applying one config after another, and reading configs without the agent."""

import base64
import gzip
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from beds.agent import Agent, Json, Result, machine_config, snapshot, write_manifests

RECORDS = "etc/machine-config-daemon"
STATE = "var/lib/mcagent"
UNITS = "etc/systemd/system"
KEYS = ".ssh/authorized_keys.d/ignition"

Snapshot = dict[str, tuple[str, int, int, bytes]]


def source_of(agent: Agent, *manifests: Json) -> Path:
    return write_manifests(agent.root.with_name("50-test.yaml"), *manifests)


def plan(agent: Agent, *args: str, expect: int = 0, **parts: Any) -> Result:
    """A dry run of the one MachineConfig that `parts` describe."""
    return agent.plan(source_of(agent, machine_config("50-test", **parts)), *args, expect=expect)


def settle(agent: Agent, source: Path, *args: str) -> Result:
    """Applies `source`, and checks that a second pass finds nothing to do and touches nothing."""
    result = agent.apply(source, *args)
    assert result.json["state"] == "Done"
    before = inodes(agent.root)
    assert agent.apply(source, *args).json["changes"] == []
    assert inodes(agent.root) == before
    return result


def apply(agent: Agent, **parts: Any) -> Result:
    """Settles the tree on the one MachineConfig that `parts` describe."""
    return settle(agent, source_of(agent, machine_config("50-test", **parts)))


def changes(result: Result) -> list[tuple[str, str, str]]:
    return [(change["action"], change["kind"], change["name"]) for change in result.json["changes"]]


def is_within(name: str, *directories: str) -> bool:
    return any(Path(name).is_relative_to(directory) for directory in directories)


def visible(root: Path) -> Snapshot:
    """A snapshot without the agent's own records, and without the lock file that passwd leaves too."""
    return {name: entry for name, entry in snapshot(root).items()
            if not is_within(name, RECORDS, STATE, "etc/.pwd.lock")}


def inodes(root: Path) -> dict[str, tuple[int, int]]:
    """What gives away a file that was written again, even with the same bytes."""
    found = {name: (root / name).lstat() for name in snapshot(root) if not is_within(name, STATE)}
    return {name: (info.st_ino, info.st_ctime_ns) for name, info in found.items()}


def service(install: str = "WantedBy=multi-user.target") -> str:
    return f"[Service]\nExecStart=/bin/true\n\n[Install]\n{install}\n"


def decode(contents: Json) -> bytes:
    """The bytes of an Ignition file's `contents`."""
    header, payload = contents["source"].split(",", 1)
    data = base64.b64decode(payload) if header.endswith(";base64") else unquote_to_bytes(payload)
    return gzip.decompress(data) if contents.get("compression") else data


def entries(spec: Json, section: str, key: str) -> list[Json]:
    return list(spec.get("config", {}).get(section, {}).get(key, []))
