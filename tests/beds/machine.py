"""A real systemd with the agent's units, in a container that borrows this machine's /usr."""

import secrets
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from beds.agent import binary, check_sanitizers, make_tree, write_files
from beds.parts import missing, need
from beds.plain import UNITS
from beds.process import CHECKOUT, run

REBOOT = 133  # systemd-nspawn's exit status, with --keep-unit


def make_machine(directory: Path, more_units: Mapping[str, str]) -> Path:
    """Returns its root. The agent is /opt/mcagent. Each unit that has an [Install] section is enabled."""
    need("systemd-nspawn")
    if subprocess.run(["unshare", "--net", "--mount", "--pid", "--fork", "true"]).returncode != 0:
        missing("namespaces are not available")
    root = make_tree(directory / f"mcagent-{secrets.token_hex(4)}")
    units = {path.name.removesuffix(".in"): path.read_text().replace("@bindir@", "/opt")
             for path in (CHECKOUT / "units").glob("mcagent*") if path.suffix in (".in", ".timer")}
    write_files(root / UNITS, {**units, **more_units})
    write_files(root, {"etc/machine-id": "1" * 32 + "\n", "etc/os-release": "ID=test\n",
                       "etc/passwd": "root:x:0:0::/root:/bin/sh\nmessagebus:x:99:99::/:/bin/false\n",
                       "etc/group": "root:x:0:\nmessagebus:x:99:\n", "opt/.keep": ""})
    for name in "bin", "sbin", "lib", "lib64":
        (root / name).symlink_to(f"usr/{name}")
    shutil.copy(binary(), root / "opt/mcagent")
    run("systemctl", f"--root={root}", "enable", "mcagent.service",
        *(name for name, text in more_units.items() if "[Install]" in text))
    run("systemctl", f"--root={root}", "mask", "console-getty.service", "systemd-firstboot.service",
        "ldconfig.service", "systemd-sysusers.service", "systemd-journal-catalog-update.service")
    return root


def boot(root: Path) -> int:
    """Returns the container's exit status. systemd-nspawn gets a /run of its own to leave things in."""
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /run && exec "$@"', "-",
         "systemd-nspawn", "--boot", f"--directory={root}", "--bind-ro=/usr", "--private-network",
         "--register=no", "--keep-unit", "--console=read-only", "--link-journal=no", "--timezone=off",
         "--", "systemd.unit=multi-user.target", "systemd.default_standard_output=journal+console"],
        stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=240)
    print(done.stdout, done.stderr)
    check_sanitizers(done.stdout)
    assert "ordering cycle" not in done.stdout
    return done.returncode
