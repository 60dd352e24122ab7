"""A real docker-registry on a free loopback port."""

import hashlib
import http.client
import json
import re
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from beds.process import Daemon

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Registry:
    """Serves from entering the context until leaving it. `config` would serve the same again."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.config = directory / "config.yml"
        self.port = 0

    def __enter__(self) -> "Registry":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def host(self) -> str:
        return f"127.0.0.1:{self.port}"

    def start(self) -> None:
        """After stop(), comes back on the same port."""
        self.directory.mkdir(parents=True, exist_ok=True)
        self._write_config()
        self._daemon = Daemon(["docker-registry", "serve", self.config], self.directory / "log")
        listening = self._daemon.wait_for(
            lambda: re.search(r"listening on 127\.0\.0\.1:(\d+)\D", self._daemon.log()), "it listened")
        self.port = int(listening[1])
        self._write_config()

    def stop(self) -> None:
        self._daemon.stop()

    def push_blob(self, repository: str, data: bytes) -> str:
        """Returns the digest."""
        digest = digest_of(data)
        upload = urlsplit(self._request("POST", f"/v2/{repository}/blobs/uploads/")["Location"])
        self._request("PUT", f"{upload.path}?{upload.query}&digest={digest}", data)
        return digest

    def push_manifest(self, repository: str, data: bytes, tag: str = "latest",
                      media_type: str = MANIFEST_TYPE) -> str:
        """Returns the reference by digest."""
        self._request("PUT", f"/v2/{repository}/manifests/{tag}", data, media_type)
        return f"{self.host}/{repository}@{digest_of(data)}"

    def blob_path(self, digest: str) -> Path:
        """Where a blob or manifest is stored, for tests that damage it."""
        digits = digest.removeprefix("sha256:")
        return self.directory / "storage/docker/registry/v2/blobs/sha256" / digits[:2] / digits / "data"

    def requests(self) -> list[tuple[str, str]]:
        """Method and path of each request since start()."""
        # The log trails the replies, so wait until it shows a request of our own.
        marker = f"/v2/?marker={uuid.uuid4()}"
        self._request("GET", marker)
        self._daemon.wait_for(lambda: f'"GET {marker} ' in self._daemon.log(), "its log caught up")
        logged = re.findall(r'\] "([A-Z]+) (\S+) HTTP/', self._daemon.log())
        return [(method, path) for method, path in logged if "?marker=" not in path]

    def _write_config(self) -> None:
        self.config.write_text(json.dumps({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.directory / "storage")}},
            "http": {"addr": self.host},
        }, indent=2))

    def _request(self, method: str, path: str, body: bytes | None = None,
                 content_type: str = "application/octet-stream") -> http.client.HTTPMessage:
        connection = http.client.HTTPConnection(self.host, timeout=300)
        try:
            connection.request(method, path, body, {"Content-Type": content_type})
            reply = connection.getresponse()
            text = reply.read()
        finally:
            connection.close()
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {reply.status} {text!r}")
        return reply.headers


def insecure_registries_conf(host: str) -> str:
    return f'[[registry]]\nlocation = "{host}"\ninsecure = true\n'
