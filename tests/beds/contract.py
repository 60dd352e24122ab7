"""The hosts that the contract of the OS back ends is checked on: a sysroot, or a CoreOS machine over SSH."""

import json
import shlex
import subprocess
from abc import ABC, abstractmethod
from typing import Any

from beds.agent import Result, machine_config
from beds.images import Stream
from beds.os_host import OsHost
from beds.process import run, wait_for

BOOT_SECONDS = 900


class Machine(ABC):
    """`old` and `new` are streams of two major releases, with usbguard and the realtime kernel."""

    old: Stream
    new: Stream

    @abstractmethod
    def mcagent(self, *args: str, stdin: str = "") -> Result:
        """Whatever its exit status."""

    @abstractmethod
    def update(self, **config: Any) -> Result:
        """Goes through the reboot, if there is one."""

    @abstractmethod
    def shell(self, script: str) -> str:
        """Runs in the root directory of the booted deployment."""

    @abstractmethod
    def boot_entries(self) -> list[str]:
        """Something that names each finalised deployment, the default first."""

    @abstractmethod
    def kernel_arguments(self) -> str:
        """Less ostree's own."""

    @abstractmethod
    def staged(self) -> str | None:
        """Either "locked" or "unlocked", or None."""

    @abstractmethod
    def stage_as_admin(self) -> None:
        """Unlocked."""

    def once(self, *args: str, **config: Any) -> Result:
        return self.mcagent("--once", "--apply", "--yes", "--json", "--from", "-", *args,
                            stdin=json.dumps(machine_config("50-os", **config)))

    def apply(self, **config: Any) -> None:
        result = self.update(**config)
        assert result.json["state"] == "Done", result.output


class SysrootMachine(Machine):
    def __init__(self, host: OsHost, old: Stream, new: Stream) -> None:
        self.host, self.old, self.new = host, old, new
        self._record = host.sysroot.path / "ostree/mcagent-staged"

    def mcagent(self, *args: str, stdin: str = "") -> Result:
        return self.host.agent.run(*args, expect=None, stdin=stdin)

    def update(self, **config: Any) -> Result:
        return self.once(**config)

    def shell(self, script: str) -> str:
        return run("env", "-C", self.host.sysroot.default, "sh", "-ec", script)

    def boot_entries(self) -> list[str]:
        return [root.name for root in self.host.sysroot.deployments]

    def kernel_arguments(self) -> str:
        return self.host.sysroot.kernel_arguments

    def staged(self) -> str | None:
        if not self._record.exists():
            return None
        return "unlocked" if "\nunlocked=true" in self._record.read_text() else "locked"

    def stage_as_admin(self) -> None:
        self._record.write_text("[origin]\nrefspec=installed\n[staged]\nstateroot=default\noptions=admin\n"
                                f"commit={self.host.sysroot.default.stem}\nunlocked=true\n")


class SshMachine(Machine):
    """`destination` logs in as root, on a host that has mcagent and its units, and no source of its own."""

    def __init__(self, destination: str, old: Stream, new: Stream) -> None:
        self.destination, self.old, self.new = destination, old, new

    def _ssh(self, script: str, stdin: str = "") -> Result:
        done = subprocess.run(["ssh", "-oBatchMode=yes", "-oConnectTimeout=10", self.destination, script],
                              input=stdin, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)

    def _boot_id(self) -> str:
        return self._ssh("cat /proc/sys/kernel/random/boot_id").stdout

    def reset(self) -> None:
        """Undoes what a test may have left."""
        self.shell("mcagent resume; rpm-ostree cleanup -p; rm -rf etc/contract")

    def mcagent(self, *args: str, stdin: str = "") -> Result:
        return self._ssh(shlex.join(["mcagent", *args]), stdin)

    def update(self, **config: Any) -> Result:
        result = self.once("--no-reboot", **config)
        if result.json["state"] != "Working":
            return result
        before = self._boot_id()
        self._ssh("systemctl reboot")
        wait_for(lambda: self._boot_id() not in ("", before), "the machine to come back", BOOT_SECONDS)
        self._ssh("systemctl is-system-running --wait")
        return self.once("--no-reboot", **config)

    def shell(self, script: str) -> str:
        result = self._ssh(f"set -e; cd /; {script}")
        assert result.returncode == 0, result.output
        return result.stdout

    def boot_entries(self) -> list[str]:
        deployments = json.loads(self.shell("rpm-ostree status --json"))["deployments"]
        return [each["id"] for each in deployments if not each.get("staged")]

    def kernel_arguments(self) -> str:
        return " ".join(word for word in self.shell("rpm-ostree kargs").strip().split(" ")
                        if not word.startswith("ostree="))

    def staged(self) -> str | None:
        status = self.shell("ostree admin status; ls /run/ostree")
        if "staged-deployment" not in status.split():
            return None
        return "locked" if "finalization locked" in status or "deployment-locked" in status else "unlocked"

    def stage_as_admin(self) -> None:
        self.shell("rpm-ostree kargs --append=admin")
