"""The real buildah with storage of its own, and what a tiny OS needs for a build to run steps in it."""

import functools
import shlex
import shutil
from pathlib import Path

from beds.agent import Agent, check_sanitizers, environment, write_files
from beds.images import Directory, Entry, File, Layer, Symlink, layer
from beds.parts import need
from beds.process import run
from beds.registry import Registry
from beds.registry_fixtures import container_tool

# Unpacks real RPMs from the repository that it is told of, and notes its calls. It solves no dependencies.
RPM_OSTREE = r"""#!/bin/sh -e
echo "$*" >>/usr/share/calls
repository=$(sed -n 's|^baseurl=file://||p' /etc/yum.repos.d/*.repo)
[ -f "$repository/repodata/repomd.xml" ]
unpack() { rpm2cpio "$repository"/*/"$1"-1-*.rpm | (cd / && cpio -id); }
case $1 in
install) shift; for name; do unpack "$name"; mkdir -p -m 0700 "/var/log/$name"; done ;;
override) rm -r /usr/lib/modules/*
    for word; do case $word in --install=*) unpack "${word#*=}" ;; esac; done ;;
esac
"""
RPM = '#!/bin/sh\n[ "$3" != kernel-modules-extra ]\n'


@functools.cache
def shell_layer() -> Layer:
    need("busybox")
    applets = set(run("busybox", "--list").split()) - {"busybox", "rpm"}
    return layer({"usr/bin/busybox": File(Path(str(shutil.which("busybox"))).read_bytes(), 0o755),
                  "usr/share": Directory(), "bin": Symlink("usr/bin"),
                  **{f"usr/bin/{name}": Symlink("busybox") for name in applets}})


def rpm_tools() -> dict[str, Entry]:
    """Stand-ins. The OS has every package of the default kernel but kernel-modules-extra."""
    return {"usr/bin/rpm-ostree": File(RPM_OSTREE, 0o755),
            "usr/bin/rpm": File(RPM, 0o755)}


class Builder:
    """Runs commands that call buildah, and `mcagent`, which is `agent`."""

    def __init__(self, directory: Path, registry: Registry, agent: Agent) -> None:
        need("buildah")
        self.directory = directory
        write_files(directory, {
            "bin/mcagent": f'#!/bin/sh\nexec {shlex.join(agent.command())} "$@" 2>>{directory}/agent.log\n',
            "agent.log": "",
            "storage.conf": f'[storage]\ndriver="vfs"\ngraphroot="{directory}/storage"\n'
                            f'runroot="{directory}/run"\n',
            "registries.conf": f'[[registry]]\nlocation="{registry.host}"\ninsecure=true\n'})
        (directory / "bin/mcagent").chmod(0o755)

    def run(self, *command: str | Path) -> None:
        """Raises RuntimeError if it fails."""
        here, usual = self.directory, environment()
        own = {"PATH": f"{here}/bin:{usual['PATH']}", "BUILDAH_ISOLATION": "chroot", "TMPDIR": str(here),
               "CONTAINERS_STORAGE_CONF": f"{here}/storage.conf",
               "CONTAINERS_REGISTRIES_CONF": f"{here}/registries.conf",
               **{name: usual[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "G_DEBUG")}}
        try:
            container_tool("env", f"--chdir={here}", *(f"{name}={value}" for name, value in own.items()),
                           *command)
        finally:
            log = (here / "agent.log").read_text()
            print(log)
            check_sanitizers(log)
