"""Packs a real ostree commit in the layout of `rpm-ostree compose container-encapsulate`.

That program is not packaged, so this stands in for it. The objects are ostree's, and their xattrs are
serialised by GLib.
"""

import ctypes
import hashlib
import io
import os
import re
import tarfile
from dataclasses import dataclass
from pathlib import Path

from beds.images import Layer, layer
from beds.process import run

REPOSITORY = "sysroot/ostree/repo"
# Where the xattrs of an object are: in an entry of its own, or behind a hard link in one of two ways.
FORMS = ("inline", "linked", "old")
LISTING = re.compile(r"([-dl])(\d+) +(\d+) +(\d+) +\d+ (?:\w{64} )?(\w{64}) \{ (.*) \} /(.*?)(?: -> (.*))?")


def serialise(text: str) -> bytes:
    """The GVariant a(ayay) that `ostree ls --xattrs` prints as `text`."""
    glib = ctypes.CDLL("libglib-2.0.so.0")
    glib.g_variant_parse.restype = glib.g_variant_get_data.restype = ctypes.c_void_p
    value = ctypes.c_void_p(glib.g_variant_parse(b"a(ayay)", text.encode(), None, None, None))
    return ctypes.string_at(glib.g_variant_get_data(value), glib.g_variant_get_size(value))


@dataclass(frozen=True)
class Entry:
    kind: str
    mode: int
    uid: int
    gid: int
    checksum: str
    xattrs: bytes
    path: str
    target: str | None

    @property
    def object(self) -> str:
        return f"objects/{self.checksum[:2]}/{self.checksum[2:]}.file"


def list_commit(repo: Path, commit: str) -> list[Entry]:
    entries = []
    for line in run("ostree", f"--repo={repo}", "ls", "-R", "--checksum", "--xattrs", commit).splitlines():
        match = LISTING.fullmatch(line)
        assert match, line
        kind, mode, uid, gid, checksum, xattrs, path, target = match.groups()
        entries.append(Entry(kind, int(mode, 8), int(uid), int(gid), checksum, serialise(xattrs),
                             "./" + re.sub(r"^usr/etc\b", "etc", path), target))
    return entries


class Writer:
    def __init__(self, repo: Path, form: str) -> None:
        self._repo = repo
        self._form = form
        self._buffer = io.BytesIO()
        self._tar = tarfile.open(fileobj=self._buffer, mode="w", format=tarfile.GNU_FORMAT)

    def add(self, name: str, kind: bytes = tarfile.REGTYPE, data: bytes = b"", link: str = "",
            like: Entry | None = None) -> None:
        info = tarfile.TarInfo(name)
        info.type, info.size, info.linkname = kind, len(data), link
        if like:
            info.mode, info.uid, info.gid = like.mode, like.uid, like.gid
        self._tar.addfile(info, io.BytesIO(data))

    def _add_xattrs(self, entry: Entry) -> None:
        beside = f"{REPOSITORY}/{entry.object}" + (".xattrs" if self._form == "old" else "-xattrs-link")
        if self._form == "inline":
            self.add(beside, data=entry.xattrs)
            return
        digest = hashlib.sha256(entry.xattrs).hexdigest()
        shared = f"{REPOSITORY}/" + (f"xattrs/{digest}" if self._form == "old" else
                                     f"objects/{digest[:2]}/{digest[2:]}.file-xattrs")
        if shared not in self._tar.getnames():
            self.add(shared, data=entry.xattrs)
        self.add(beside, tarfile.LNKTYPE, link=shared)

    def add_content(self, entry: Entry) -> None:
        name = f"{REPOSITORY}/{entry.object}"
        data = b"" if entry.target else (self._repo / entry.object).read_bytes()
        if name not in self._tar.getnames():
            self._add_xattrs(entry)
            self.add(name, tarfile.SYMTYPE if entry.target else tarfile.REGTYPE, data, entry.target or "",
                     entry)
        if data or entry.target:
            self.add(entry.path, tarfile.LNKTYPE, link=name)
        else:
            self.add(entry.path, like=entry)

    def finish(self) -> Layer:
        self._tar.close()
        return layer(self._buffer.getvalue())


def encapsulate(repo: Path, commit: str, chunks: list[str], form: str) -> list[Layer]:
    """The commit layer, and one with no directories for the files below each of the paths `chunks`.

    `repo` must be a bare repository that holds nothing else.
    """
    first, *others = writers = [Writer(repo, form) for _ in range(len(chunks) + 1)]
    first.add(f"{REPOSITORY}/config", data=b"[core]\nrepo_version=1\nmode=bare-split-xattrs\n")
    for kind in "commit", "dirtree", "dirmeta":
        for path in sorted(repo.glob(f"objects/*/*.{kind}")):
            first.add(f"{REPOSITORY}/{os.path.relpath(path, repo)}", data=path.read_bytes())

    for entry in list_commit(repo, commit):
        if entry.kind == "d":
            first.add(entry.path, tarfile.DIRTYPE, like=entry)
        else:
            chosen = [each for chunk, each in zip(chunks, others) if entry.path.startswith(f"./{chunk}/")]
            [*chosen, first][0].add_content(entry)
    return [writer.finish() for writer in writers]
