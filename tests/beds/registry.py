"""A real docker-registry on a free loopback port."""

import base64
import hashlib
import http.client
import json
import re
import ssl
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from beds.certificates import Authority
from beds.process import Daemon, run

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
INDEX_TYPE = "application/vnd.oci.image.index.v1+json"
USER, PASSWORD = "puller", "open:sesame"


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def encode_login(user: str = USER, password: str = PASSWORD) -> str:
    return base64.b64encode(f"{user}:{password}".encode()).decode()


def auth_json(key: str, password: str = PASSWORD) -> str:
    return json.dumps({"auths": {key: {"auth": encode_login(password=password)}}})


class Registry:
    """Serves from entering the context until leaving it. `config` would serve the same again.

    With an `authority` it speaks TLS and wants USER and PASSWORD; with `mutual`, a client certificate too.
    """

    def __init__(self, directory: Path, authority: Authority | None = None, mutual: bool = False) -> None:
        self.authority = authority
        self._mutual = mutual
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
        if self.authority:
            run("htpasswd", "-cbB", "-C4", self.directory / "htpasswd", USER, PASSWORD)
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

    def push_index(self, repository: str, images: dict[str, str]) -> str:
        """`images` maps architectures to references by digest. Returns the index's."""
        entries = [{"mediaType": MANIFEST_TYPE, "digest": reference.partition("@")[2],
                    "size": self.manifest_path(reference).stat().st_size,
                    "platform": {"os": "linux", "architecture": architecture}}
                   for architecture, reference in images.items()]
        index = {"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": entries}
        return self.push_manifest(repository, json.dumps(index).encode(), "multi", INDEX_TYPE)

    def manifest_path(self, reference: str) -> Path:
        return self.blob_path(reference.partition("@")[2])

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
        server: dict[str, object] = {"addr": self.host}
        storage = {"filesystem": {"rootdirectory": str(self.directory / "storage")}}
        config = {"version": "0.1", "storage": storage, "http": server}
        if self.authority:
            certificate, key = self.authority.server
            clients = [str(self.authority.certificate)] if self._mutual else []
            server["tls"] = {"certificate": str(certificate), "key": str(key), "clientcas": clients}
            config["auth"] = {"htpasswd": {"realm": "test", "path": str(self.directory / "htpasswd")}}
        self.config.write_text(json.dumps(config, indent=2))

    def _connect(self) -> http.client.HTTPConnection:
        if not self.authority:
            return http.client.HTTPConnection(self.host, timeout=300)
        context = ssl.create_default_context(cafile=self.authority.certificate)
        context.load_cert_chain(*self.authority.client)
        return http.client.HTTPSConnection(self.host, timeout=300, context=context)

    def _request(self, method: str, path: str, body: bytes | None = None,
                 content_type: str = "application/octet-stream") -> http.client.HTTPMessage:
        connection = self._connect()
        login = {"Authorization": f"Basic {encode_login()}"} if self.authority else {}
        try:
            connection.request(method, path, body, {"Content-Type": content_type, **login})
            reply = connection.getresponse()
            text = reply.read()
        finally:
            connection.close()
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {reply.status} {text!r}")
        return reply.headers


def insecure_registries_conf(host: str) -> str:
    return f'[[registry]]\nlocation = "{host}"\ninsecure = true\n'
