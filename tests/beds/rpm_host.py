"""A sysroot that has rpm-ostree, played by the stand-in."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import pytest

from beds import rpm_ostree_stand_in
from beds.agent import Json
from beds.os_host import OsHost
from beds.process import run
from beds.rpms import el_tree
from beds.sysroot import Sysroot


class RpmHost(OsHost):
    """Starts on release 9, from an ostree ref. Puts the stand-in on PATH."""

    def __init__(self, sysroot: Sysroot, manifests: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        super().__init__(sysroot, manifests)
        sysroot.deploy(el_tree("9"), kernel_arguments=())
        self._state = sysroot.path / "run/stand-in.json"
        self._state.parent.mkdir(exist_ok=True)
        self._state.write_text(json.dumps({"calls": []}))

        program = sysroot.path.with_name("bin") / "rpm-ostree"
        program.parent.mkdir()
        program.write_text(f'#!/bin/sh\nexec {sys.executable} -IS {rpm_ostree_stand_in.__file__} "$@"\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)

    @property
    def state(self) -> Json:
        state: Json = json.loads(self._state.read_text())
        return state

    def arrange(self, **state: Any) -> None:
        """Sets the stand-in's driver or faults, and forgets the calls so far."""
        self._state.write_text(json.dumps({**self.state, "calls": [], **state}))

    @property
    def verbs(self) -> list[str]:
        """Of the calls that would change a deployment."""
        return [call["verb"] for call in self.state["calls"] if call["verb"] not in ("status", "deploy")]

    def source(self, **config: Any) -> Path:
        return self._source(config)

    def rpm_ostree(self, *args: str) -> str:
        """As an admin runs it."""
        return run("rpm-ostree", *args, f"--sysroot={self.sysroot.path}")

    def requests(self) -> tuple[list[str], list[str]]:
        """The packages and the removals of the first deployment."""
        first = json.loads(self.rpm_ostree("status", "--json"))["deployments"][0]
        return first["requested-packages"], first["requested-base-removals"]

    def reboot(self) -> None:
        """Into what an admin has staged."""
        record = rpm_ostree_stand_in.read_key_file(self._staged)
        origin = self._staged.rename(self._state.with_name("origin"))
        origin.write_text(origin.read_text().partition("[staged]")[0])
        self.sysroot.admin("deploy", "--os=default", f"--origin-file={origin}", record["staged"]["commit"])
