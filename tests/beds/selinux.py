"""The file contexts of Debian's reference policy. The package is only unpacked, since it changes a boot."""

import bz2
import io
import os
import struct
import subprocess
import tarfile
import tempfile
from pathlib import Path

from beds.images import Tree
from beds.parts import missing, need

PACKAGE = "selinux-policy-default"
CONTEXTS = "etc/selinux/default/contexts/files/file_contexts"
FILE_CONTEXTS_MAGIC = struct.pack("<I", 0xF97CFF90)


def file_contexts_of(module: bytes) -> str:
    """A policy package is a table of offsets, and sections that each start with a magic number."""
    count, = struct.unpack_from("<I", module, 8)
    offsets = [*struct.unpack_from(f"<{count}I", module, 12), len(module)]
    sections = (module[start:end] for start, end in zip(offsets, offsets[1:]))
    return "".join(each[4:].decode() for each in sections if each.startswith(FILE_CONTEXTS_MAGIC))


def download() -> tuple[str, bytes]:
    """The file contexts of all modules, and the table of equivalent paths."""
    need("apt-get")
    with tempfile.TemporaryDirectory() as directory:
        done = subprocess.run(["apt-get", "download", PACKAGE], cwd=directory, capture_output=True, text=True)
        if done.returncode != 0:
            missing(f"cannot download {PACKAGE}: {done.stderr}")
        data = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", *Path(directory).glob("*.deb")])
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        files = {each.name: file.read() for each in tar if each.isfile() and (file := tar.extractfile(each))}
    text = "\n".join(file_contexts_of(bz2.decompress(module)) for name, module in files.items()
                     if name.endswith(".pp.bz2"))
    # The other lines are templates for home directories.
    lines = [line for line in text.splitlines() if line.startswith("/") and "%{" not in line]
    return "\n".join(dict.fromkeys(lines)) + "\n", files[f"./{CONTEXTS}.subs_dist"]


def reference_policy() -> Tree:
    """As files of an image. The binary policy is a stand-in, which libostree only hashes."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "mcagent" / PACKAGE
    if not (cache / "complete").exists():
        contexts, equivalents = download()
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "contexts").write_text(contexts)
        (cache / "equivalents").write_bytes(equivalents)
        (cache / "complete").touch()
    return {
        "etc/selinux/config": "SELINUX=enforcing\nSELINUXTYPE=default\n",
        "etc/selinux/default/policy/policy.33": "policy",
        CONTEXTS: (cache / "contexts").read_bytes(),
        f"{CONTEXTS}.subs_dist": (cache / "equivalents").read_bytes(),
    }
