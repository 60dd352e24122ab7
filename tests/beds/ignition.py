"""The real Ignition: its validator, and the stages that provision a tree as a machine's first boot does."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from beds.agent import Json, write_files
from beds.parts import missing, need

PROGRAM = Path("/usr/lib/dracut/modules.d/30ignition/ignition")
RESULT = "etc/.ignition-result.json"

# An OS supplies both programs. Test trees have no labels, and no boot entry to edit.
HELPERS = {
    "setfiles": "#!/bin/sh\ncat >/dev/null\n",
    "ignition-kargs-helper": '#!/bin/sh\nprintf "%s\\n" "$@" >"$(dirname "$0")/kargs"\n',
}


def as_text(config: Json | str) -> str:
    return config if isinstance(config, str) else json.dumps(config)


def validate(config: Json | str) -> tuple[bool, str]:
    """The verdict of ignition-validate, and all that it printed."""
    need("ignition-validate")
    done = subprocess.run(["ignition-validate", "-"], input=as_text(config), capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode == 0, done.stdout + done.stderr


def run_stage(stage: str, root: Path, work: Path) -> None:
    """With no network, and a /run of its own. The tree is there, since keys are written as their user."""
    script = 'mount -t tmpfs tmpfs /run && mkdir /run/sysroot && mount --rbind "$0" /run/sysroot && exec "$@"'
    done = subprocess.run(
        ["unshare", "--net", "--mount", "sh", "-c", script, root, PROGRAM, "--platform=file",
         f"--stage={stage}", "--root=/run/sysroot", "--log-to-stdout", f"--config-cache={work}/cache.json",
         f"--state-file={work}/state"],
        env={"PATH": f"{work}:{os.environ['PATH']}", "IGNITION_CONFIG_FILE": str(work / "config.ign"),
             "IGNITION_SYSTEM_CONFIG_DIR": str(work / "absent")},
        capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr


def provision(root: Path, config: Json | str) -> list[str]:
    """Runs all but the stages for disks. Returns what the OS was asked to do about kernel arguments,
    such as ["--should-exist", "nosmt"]. Units are enabled only by apply_presets()."""
    if not PROGRAM.exists():
        missing("ignition is not installed; ./run test installs it")
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode != 0:
        missing("namespaces are not available")
    selinux = root / "etc/selinux"
    lent = not selinux.exists()

    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_files(work, {**HELPERS, "config.ign": as_text(config)})
        for helper in HELPERS:
            (work / helper).chmod(0o755)
        if lent:
            write_files(selinux, {"config": "SELINUXTYPE=targeted\n"})
        for stage in "fetch-offline", "kargs", "files":
            run_stage(stage, root, work)
        if lent:
            (selinux / "config").unlink()
            selinux.rmdir()
        return (work / "kargs").read_text().splitlines() if (work / "kargs").exists() else []


def apply_presets(root: Path) -> None:
    """What systemd does in a machine's first boot, and what makes Ignition's `enabled` take effect."""
    need("systemctl")
    subprocess.run(["systemctl", f"--root={root}", "--preset-mode=enable-only", "preset-all"], check=True,
                   capture_output=True)
