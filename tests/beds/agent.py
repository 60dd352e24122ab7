"""The real binary, always under --root, with the trees and manifests that it works on."""

import base64
import json
import os
import stat
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from beds.process import CHECKOUT, Daemon

Json = dict[str, Any]

API_VERSION = "machineconfiguration.openshift.io/v1"
ROLE_LABEL = "machineconfiguration.openshift.io/role"
SANITIZER_EXIT = 99
RUN_SECONDS = 300

ACCOUNTS = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\ncore:x:1000:1000:core:/home/core:/bin/sh\n",
    "etc/group": "root:x:0:\ncore:x:1000:\n",
    "etc/shadow": "root:*:19000:0:99999:7:::\ncore:*:19000:0:99999:7:::\n",
}


def binary() -> Path:
    return Path(os.environ.get("MCAGENT", CHECKOUT / "build/mcagent"))


def environment() -> dict[str, str]:
    """Ours, with sanitizer reports and GLib's complaints made impossible to take for exit status 1."""
    return {
        **os.environ,
        "ASAN_OPTIONS": f"exitcode={SANITIZER_EXIT}",
        "UBSAN_OPTIONS": f"exitcode={SANITIZER_EXIT}:print_stacktrace=1",
        "G_DEBUG": "fatal-criticals",
        "G_SLICE": "always-malloc",
    }


def check_sanitizers(log: str) -> None:
    """Finds the reports of worker processes too, whose exit status the test does not see."""
    assert "Sanitizer:" not in log and ": runtime error: " not in log, log


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Json:
        report: Json = json.loads(self.stdout)
        return report

    @property
    def codes(self) -> list[str]:
        """The problem codes of a --json report."""
        return [problem["code"] for problem in self.json["problems"]]

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


class Agent:
    """mcagent on the tree or sysroot at `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def command(self, *args: str | Path) -> list[str]:
        return [str(word) for word in (binary(), *args, "--root", self.root)]

    def run(self, *args: str | Path, expect: int | None = 0, stdin: str = "") -> Result:
        """Runs to the end. With `expect` None, any exit status that the manual lists will do."""
        done = subprocess.run(self.command(*args), input=stdin, capture_output=True, text=True,
                              errors="replace", env=environment(), timeout=RUN_SECONDS)
        result = Result(done.returncode, done.stdout, done.stderr)
        check_sanitizers(result.stderr)
        allowed = (0, 1, 2, 3) if expect is None else (expect,)
        assert result.returncode in allowed, f"exit status {result.returncode}:\n{result.output}"
        return result

    def plan(self, source: Path, *args: str | Path, expect: int | None = 0) -> Result:
        return self.run("--once", "--json", "--from", source, *args, expect=expect)

    def apply(self, source: Path, *args: str | Path, expect: int | None = 0) -> Result:
        return self.plan(source, "--apply", *args, expect=expect)

    def status(self) -> Json:
        return self.run("status", "--json", expect=None).json

    @contextmanager
    def service(self, *args: str | Path, env: Mapping[str, str] | None = None) -> Iterator[Daemon]:
        """Runs the service, which must end cleanly on SIGTERM unless the test has already reaped it."""
        log = self.root.with_name(self.root.name + "-service.log")
        daemon = Daemon(self.command(*args), log, {**environment(), **(env or {})})
        try:
            yield daemon
        finally:
            reaped = daemon.process.returncode is not None
            status = daemon.stop()
            print(daemon.log())
        check_sanitizers(daemon.log())
        assert reaped or status == 0, f"the service exited with {status}"


def write_files(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def make_tree(root: Path) -> Path:
    """A host without ostree that knows the users root and core."""
    write_files(root, ACCOUNTS)
    (root / "etc/shadow").chmod(0o600)
    for name in "root", "home/core", "usr/lib/systemd/system", "var/lib":
        (root / name).mkdir(parents=True)
    os.chown(root / "home/core", 1000, 1000)
    return root


def snapshot(root: Path) -> dict[str, tuple[str, int, int, bytes]]:
    """Type and mode, owner, group, and bytes or link target of everything under `root`."""
    def describe(path: Path) -> tuple[str, int, int, bytes]:
        info = path.lstat()
        content = b""
        if stat.S_ISLNK(info.st_mode):
            content = os.readlink(bytes(path))
        elif stat.S_ISREG(info.st_mode):
            content = path.read_bytes()
        return stat.filemode(info.st_mode), info.st_uid, info.st_gid, content

    paths = (Path(parent, name) for parent, dirs, files in os.walk(root) for name in dirs + files)
    return {str(path.relative_to(root)): describe(path) for path in paths}


def file(path: str, content: str | bytes, **fields: Any) -> Json:
    """An entry of Ignition's storage.files."""
    data = content.encode() if isinstance(content, str) else content
    source = "data:;base64," + base64.b64encode(data).decode()
    return {"path": path, "mode": 0o644, "overwrite": True, "contents": {"source": source}, **fields}


def machine_config(name: str, *, role: str | None = "worker", files: Sequence[Json] = (),
                   directories: Sequence[Json] = (), links: Sequence[Json] = (), units: Sequence[Json] = (),
                   users: Sequence[Json] = (), **spec: Any) -> Json:
    """`spec` takes the other fields by their own names: kernelArguments, extensions, osImageURL..."""
    config: Json = {"ignition": {"version": "3.4.0"}}
    for section, key, entries in (("storage", "files", files), ("storage", "directories", directories),
                                  ("storage", "links", links), ("systemd", "units", units),
                                  ("passwd", "users", users)):
        if entries:
            config.setdefault(section, {})[key] = list(entries)
    metadata: Json = {"name": name, "labels": {ROLE_LABEL: role}} if role else {"name": name}
    return {"apiVersion": API_VERSION, "kind": "MachineConfig", "metadata": metadata,
            "spec": {"config": config, **spec}}


def write_manifests(path: Path, *manifests: Json) -> Path:
    """Writes one YAML file by renaming it into place, so that a service never sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(yaml.safe_dump_all(manifests, sort_keys=False))
    return partial.replace(path)
