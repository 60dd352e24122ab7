"""./run demo: takes a small ostree host through an update, a change of stream, a refusal and recovery."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from beds.agent import binary, environment, snapshot, write_files, write_manifests
from beds.images import os_image_stream, push_tiny_stream
from beds.registry import Registry
from beds.sysroot import Sysroot, make_sysroot, remove, unprotect

DRY_RUN = "mcagent --once --root host --from manifests"
APPLY = "mcagent --once --apply --root host --from manifests"
STATUS = "mcagent status --root host"

POOL = """\
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: worker
spec:
  machineConfigSelector:
    matchLabels:
      machineconfiguration.openshift.io/role: worker
  osImageStream:
    name: tiny-1
"""

CONFIG = """\
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-example
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  kernelArguments: [loglevel=5]
  extensions: [usbguard]
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/motd
          mode: 0644
          contents:
            source: data:,Managed%20by%20mcagent%0A
    systemd:
      units:
        - name: hello.service
          enabled: true
          contents: |
            [Service]
            ExecStart=/usr/bin/echo hello
            [Install]
            WantedBy=multi-user.target
"""


def say(title: str, text: str) -> None:
    heading = f"\033[1m{title}\033[0m" if sys.stdout.isatty() else title
    print(f"\n== {heading}\n{textwrap.fill(text, 100)}")


def expect(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"The demo failed: it expected {what}.")


def show(command: str, *words: str, status: int = 0) -> None:
    """Runs a command as the reader would type it. Its output must hold `words`."""
    print(f"\n$ {command}", flush=True)
    env = {**environment(), "PATH": f"{binary().parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, shell=True, env=env, text=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(done.stdout, end="")
    if done.returncode != 0:
        print(f"(exit status {done.returncode})")
    expect(done.returncode == status, f"exit status {status}")
    for word in words:
        expect(word in done.stdout, f"to see '{word}'")


def show_in(host: Sysroot, command: str, *words: str) -> None:
    """Like show(), once the link `current` leads to the default deployment."""
    link = Path("current")
    link.unlink(missing_ok=True)
    link.symlink_to(host.default.relative_to(Path.cwd()))
    show(command, *words)


def set_up(registry: Registry) -> Sysroot:
    say("The example",
        f"A registry on {registry.host} serves two OS streams: tiny-1 with the extensions usbguard and "
        "kerberos, and tiny-2 with usbguard and sysstat. The directory host/ is an ostree sysroot, which "
        "stands for a machine. With --root, mcagent works on it and on nothing else, and what a reboot would "
        "do happens at once. The directory manifests/ says what the machine should be.")
    write_manifests(Path("manifests/streams.yaml"),
                    os_image_stream(push_tiny_stream(registry, "1", ["usbguard", "kerberos"]),
                                    push_tiny_stream(registry, "2", ["usbguard", "sysstat"])))
    write_files(Path("manifests"), {"pool.yaml": POOL, "50-example.yaml": CONFIG})
    show("ls manifests")
    show("cat manifests/50-example.yaml")
    return make_sysroot(Path("host").resolve(), registry.host)


def tell(host: Sysroot) -> None:
    say("1. A dry run", "It says what would change and what that costs, and writes nothing.")
    before = snapshot(host.path)
    show(f"{DRY_RUN} --diff", "/etc/motd", "hello.service", "loglevel=5", "usbguard")
    expect(snapshot(host.path) == before, "the dry run to write nothing")

    say("2. The apply",
        "The image, its extension and the files go into a new deployment, which the demo links as current/. "
        "A second pass finds nothing to do.")
    show(APPLY, "Done")
    show_in(host, "cat current/etc/motd && current/usr/bin/usbguard", "Managed by mcagent", "for tiny 1")
    expect("loglevel=5" in host.kernel_arguments, "the kernel argument in the boot entry")
    show(f"{DRY_RUN} --exit-code")

    say("3. Another stream",
        "The pool moves to tiny-2. The files stay, and the extension is the new stream's.")
    show("sed -i 's/tiny-1/tiny-2/' manifests/pool.yaml")
    show(APPLY, "Done")
    show_in(host, "grep PRETTY current/etc/os-release && cat current/etc/motd && current/usr/bin/usbguard",
            "Tiny Linux 2", "Managed by mcagent", "for tiny 2")

    say("4. An extension that the stream lacks",
        "Only tiny-1 has kerberos. The agent refuses before it changes the host, and says what there is.")
    before = snapshot(host.default)
    show("sed -i 's/usbguard/usbguard, kerberos/' manifests/50-example.yaml")
    show(APPLY, "kerberos", "sysstat", status=1)
    show(STATUS, "Degraded", "ExtensionUnavailable")
    expect(snapshot(host.default) == before, "the refusal to leave the deployment alone")

    say("5. Recovery", "Correcting the config is all that it takes.")
    show("sed -i 's/kerberos/sysstat/' manifests/50-example.yaml")
    show(APPLY, "Done")
    show_in(host, "current/usr/bin/sysstat", "for tiny 2")
    show(STATUS, "Done", "tiny-2")


def main(directory: Path) -> None:
    remove(directory)
    directory.mkdir(parents=True)
    os.chdir(directory)
    os.umask(0o022)
    try:
        with Registry(directory / "registry") as registry:
            tell(set_up(registry))
    finally:
        unprotect(directory)

    say("Go on by hand", "The example stays in place, and the registry has been stopped. In a root shell:")
    print(f"""
  cd {directory}
  export PATH={binary().parent}:$PATH
  docker-registry serve registry/config.yml >registry/log 2>&1 &
  sed -i 's/loglevel=5/loglevel=7/' manifests/50-example.yaml
  {DRY_RUN}
  {APPLY}
  ostree admin status --sysroot host
  kill $!

ostree makes new deployments immutable, so run `chattr -R -f -i host` before you delete them.""")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
