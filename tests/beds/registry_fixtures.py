"""pytest's way to registries with TLS and a password, and to the programs that fill them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from beds.agent import Json, file
from beds.certificates import Authority
from beds.images import layer, os_tree, push_image
from beds.os_host import OsHost
from beds.parts import need
from beds.process import run
from beds.registry import PASSWORD, USER, Registry, auth_json
from beds.sysroot import Sysroot


@pytest.fixture(name="host")
def host_fixture(sysroot: Sysroot, manifests: Path) -> OsHost:
    return OsHost(sysroot, manifests)


@pytest.fixture(name="image")
def image_fixture(registry: Registry) -> str:
    """Tiny Linux 1 in the open registry, by digest. It is os:latest too."""
    return push_image(registry, "os", [layer(os_tree("1"))])


@pytest.fixture(name="authority", scope="module")
def authority_fixture(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    need("openssl")
    return Authority(tmp_path_factory.mktemp("authority") / "private")


@pytest.fixture(name="private")
def private_fixture(tmp_path: Path, authority: Authority) -> Iterator[Registry]:
    need("docker-registry")
    need("htpasswd")
    with Registry(tmp_path / "private", authority) as running:
        yield running


def trust(registry_host: str, authority: Authority) -> Json:
    return file(f"/etc/containers/certs.d/{registry_host}/ca.crt", authority.pem)


def pull_secret(key: str, password: str = PASSWORD, path: str = "/var/lib/kubelet/config.json") -> Json:
    return file(path, auth_json(key, password))


def access(registry: Registry) -> list[Json]:
    """The files with which a config gets into `registry`."""
    assert registry.authority
    return [trust(registry.host, registry.authority), pull_secret(registry.host)]


def preview(host: OsHost, **config: Any) -> None:
    """A dry run that must get the image. Of a pull that fails, a dry run only warns."""
    assert host.plan(**config).json["warnings"] == []


def container_tool(program: str, *arguments: str | Path) -> str:
    """No option moves the cache that these keep in /var/lib/containers."""
    need(program)
    return run("unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /var/lib && exec "$@"', "sh", program,
               *arguments).strip()


def skopeo_copy(source: str, destination: str, *options: str | Path) -> None:
    """From the open registry."""
    container_tool("skopeo", "--insecure-policy", "copy", "--quiet", "--src-tls-verify=false", *options,
                   f"docker://{source}", destination)


def publish(source: str, registry: Registry, name: str) -> str:
    """Has skopeo push `source` to `name`, a repository and a tag. Returns the reference by digest."""
    assert registry.authority
    digest = registry.directory / "digest"
    skopeo_copy(source, f"docker://{registry.host}/{name}", f"--dest-creds={USER}:{PASSWORD}",
                "--dest-cert-dir", registry.authority.certificate.parent, "--digestfile", digest)
    return f"{registry.host}/{name.partition(':')[0]}@{digest.read_text()}"
