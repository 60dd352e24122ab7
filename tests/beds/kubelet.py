"""The real kubelet, as a judge of its configuration file."""

import subprocess
from pathlib import Path

from beds.agent import RUN_SECONDS
from beds.kube import MissingProgram, find_program
from beds.parts import missing
from beds.process import run

# It reads the kubeconfig once all of its configuration has passed, and before it touches anything.
ACCEPTED = "stat /no-kubeconfig: no such file"

JAIL = """
mount --bind -o ro /usr usr
mount --bind -o ro "$0" kubelet
exec chroot . /kubelet --config /etc/kubernetes/kubelet.conf --kubeconfig /no-kubeconfig --v=5
"""


class Kubelet:
    """Runs in namespaces of its own, and in a root that has no /proc, /sys or /dev."""

    def __init__(self, root: Path) -> None:
        try:
            self.program = find_program("kubelet", "./run test installs it")
        except MissingProgram as error:
            missing(str(error))
        self.root = root
        for name in "usr", "etc/kubernetes":
            (root / name).mkdir(parents=True)
        for name in "lib", "lib64":
            (root / name).symlink_to(f"usr/{name}")
        (root / "kubelet").touch()
        run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=clients",
            "-keyout", root / "ca.key", "-out", root / "etc/kubernetes/kubelet-ca.crt")

    def load(self, config: str) -> str:
        """Its log, which has ACCEPTED if it found no fault."""
        (self.root / "etc/kubernetes/kubelet.conf").write_text(config)
        command = ["unshare", "--mount", "--net", "--pid", "--ipc", "--uts", "--kill-child",
                   "sh", "-ec", JAIL, self.program]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, timeout=RUN_SECONDS)
        return "\n".join(line for line in done.stderr.splitlines() if " FLAG: " not in line)
