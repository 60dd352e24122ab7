"""OCI images, and OS streams made of them."""

import gzip
import io
import json
import platform
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from beds.agent import ACCOUNTS, API_VERSION, Json
from beds.registry import MANIFEST_TYPE, Registry, digest_of

STREAM_LABEL = "io.openshift.os.streamclass"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


@dataclass(frozen=True)
class File:
    content: str | bytes
    mode: int = 0o644
    uid: int = 0
    gid: int = 0


@dataclass(frozen=True)
class Directory:
    mode: int = 0o755


@dataclass(frozen=True)
class Symlink:
    target: str


@dataclass(frozen=True)
class Hardlink:
    target: str


Entry = str | bytes | File | Directory | Symlink | Hardlink
Tree = Mapping[str, Entry]


def make_tar(tree: Tree) -> bytes:
    """The entries in their order and nothing else: parent directories are left implied."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, given in tree.items():
            entry = File(given) if isinstance(given, (str, bytes)) else given
            info, data = tarfile.TarInfo(name), b""
            if isinstance(entry, File):
                data = entry.content.encode() if isinstance(entry.content, str) else entry.content
                info.size, info.mode, info.uid, info.gid = len(data), entry.mode, entry.uid, entry.gid
            elif isinstance(entry, Directory):
                info.type, info.mode = tarfile.DIRTYPE, entry.mode
            elif isinstance(entry, Symlink):
                info.type, info.linkname, info.mode = tarfile.SYMTYPE, entry.target, 0o777
            else:
                info.type, info.linkname = tarfile.LNKTYPE, entry.target
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@dataclass(frozen=True)
class Layer:
    blob: bytes
    diff_id: str

    @property
    def digest(self) -> str:
        return digest_of(self.blob)


def layer(source: Tree | bytes | Path) -> Layer:
    """A gzip layer from a tree, or from a tar that may be gzipped already."""
    data = source.read_bytes() if isinstance(source, Path) else source
    tar = data if isinstance(data, bytes) else make_tar(data)
    if tar.startswith(b"\x1f\x8b"):
        return Layer(tar, digest_of(gzip.decompress(tar)))
    return Layer(gzip.compress(tar, compresslevel=1, mtime=0), digest_of(tar))


def push_image(registry: Registry, repository: str, layers: Sequence[Layer], *, tag: str = "latest",
               labels: Mapping[str, str] | None = None, architecture: str = ARCHITECTURE) -> str:
    """Returns the reference by digest."""
    def push(media_type: str, data: bytes) -> Json:
        return {"mediaType": media_type, "digest": registry.push_blob(repository, data), "size": len(data)}

    config = {"architecture": architecture, "os": "linux", "config": {"Labels": dict(labels or {})},
              "history": [{"created_by": "the tests"}] * len(layers),
              "rootfs": {"type": "layers", "diff_ids": [each.diff_id for each in layers]}}
    manifest = {"schemaVersion": 2, "mediaType": MANIFEST_TYPE,
                "config": push("application/vnd.oci.image.config.v1+json", json.dumps(config).encode()),
                "layers": [push("application/vnd.oci.image.layer.v1.tar+gzip", each.blob) for each in layers]}
    return registry.push_manifest(repository, json.dumps(manifest).encode(), tag)


def kernel_tree(release: str) -> dict[str, Entry]:
    return {f"usr/lib/modules/{release}/{name}": f"{name} {release}\n"
            for name in ("vmlinuz", "initramfs.img")}


def os_tree(version: str) -> dict[str, Entry]:
    """The least that ostree deploys: the OS "tiny", with the kernel VERSION.0.0 and the usual accounts."""
    return {
        "usr/lib/os-release": f'ID=tiny\nVERSION_ID={version}\nPRETTY_NAME="Tiny Linux {version}"\n',
        "usr/lib/systemd/system": Directory(),
        **kernel_tree(f"{version}.0.0"),
        **ACCOUNTS,
        "etc/shadow": File(ACCOUNTS["etc/shadow"], 0o600),
        "etc/os-release": Symlink("../usr/lib/os-release"),
        "sysroot": Directory(),
        "var": Directory(),
        "ostree": Symlink("sysroot/ostree"),
        "home": Symlink("var/home"),
        "opt": Symlink("var/opt"),
        "root": Symlink("var/roothome"),
        "usr/local": Symlink("../var/usrlocal"),
    }


def extension_tree(name: str, version: str, files: Tree | None = None,
                   os_id: str = "tiny") -> dict[str, Entry]:
    """One tree of an extensions image. By default it holds a kernel for kernel-*, and else usr/bin/NAME."""
    if files is None and name.startswith("kernel-"):
        files = kernel_tree(f"{version}.0.0-{name.removeprefix('kernel-')}")
    elif files is None:
        files = {f"usr/bin/{name}": File(f"#!/bin/sh\necho {name} for {os_id} {version}\n", 0o755)}
    release = f"ID={os_id}\nVERSION_ID={version}\n"
    tree: Tree = {f"usr/lib/extension-release.d/extension-release.{name}": release, **files}
    return {f"extensions/{name}/{path}": entry for path, entry in tree.items()}


@dataclass(frozen=True)
class Stream:
    name: str
    image: str
    extensions_image: str

    @property
    def spec(self) -> Json:
        """The fields by which a MachineConfig names this stream's images."""
        return {"osImageURL": self.image, "baseOSExtensionsContainerImage": self.extensions_image}


def push_stream(registry: Registry, name: str, layers: Sequence[Layer], extensions: Tree) -> Stream:
    """Pushes NAME/os and NAME/extensions."""
    return Stream(
        name,
        push_image(registry, f"{name}/os", layers, labels={STREAM_LABEL: name, "containers.bootc": "1"}),
        push_image(registry, f"{name}/extensions", [layer({"extensions": Directory(), **extensions})],
                   labels={STREAM_LABEL: name, "io.openshift.os.extensions": "true"}))


def push_tiny_stream(registry: Registry, version: str, extensions: Sequence[str] = ()) -> Stream:
    """The stream tiny-VERSION. Kernel types are among the `extensions`, as in kernel-realtime."""
    trees = {path: entry for name in extensions for path, entry in extension_tree(name, version).items()}
    return push_stream(registry, f"tiny-{version}", [layer(os_tree(version))], trees)


def os_image_stream(default: Stream, *others: Stream) -> Json:
    available = [{"name": each.name, "osImage": each.image, "osExtensionsImage": each.extensions_image}
                 for each in sorted((default, *others), key=lambda each: each.name)]
    return {"apiVersion": API_VERSION, "kind": "OSImageStream", "metadata": {"name": "cluster"},
            "spec": {"defaultStream": default.name},
            "status": {"defaultStream": default.name, "availableStreams": available}}
