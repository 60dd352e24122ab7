"""A small server before a real registry, for what that does not do on demand: tokens, faults, proxying."""

import http.client
import select
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from beds.certificates import Authority
from beds.registry import Registry


class Request(BaseHTTPRequestHandler):
    """Goes to the server's `script`. If that sends no reply, the registry's is passed on."""

    server: "Front"
    answered = False
    body = b""

    def handle(self) -> None:
        # A TLS greeting need not hold the line end that the request parser waits for.
        if self.server.speaks_tls or self.connection.recv(1, socket.MSG_PEEK) != b"\x16":
            super().handle()

    def do_GET(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        self.server.script(self)
        if not self.answered:
            self.reply(*self.ask_registry())

    do_POST = do_GET

    def do_CONNECT(self) -> None:
        """Tunnels to the registry, and to nothing else."""
        self.server.requests.append(self)
        if self.path != self.server.registry.host:
            return self.reply(403)
        with socket.create_connection(("127.0.0.1", self.server.registry.port)) as far:
            self.reply(200)
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def ask_registry(self, with_range: bool = True) -> tuple[int, bytes, dict[str, str]]:
        passed = ("Accept", "Range") if with_range else ("Accept",)
        headers = {name: self.headers[name] for name in passed if name in self.headers}
        connection = http.client.HTTPConnection(self.server.registry.host)
        connection.request("GET", urlsplit(self.path).path, headers=headers)
        answer = connection.getresponse()
        body = answer.read()
        connection.close()
        part = answer.getheader("Content-Range")
        return answer.status, body, {"Content-Range": part} if part else {}

    def reply(self, status: int, body: bytes = b"", headers: Mapping[str, str] | None = None,
              break_after: int | None = None) -> None:
        self.answered = True
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:break_after])

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Front(ThreadingHTTPServer):
    """Serves inside a `with` statement; over TLS if it has an `authority`."""

    def __init__(self, registry: Registry, authority: Authority | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Request)
        self.registry = registry
        self.script: Callable[[Request], object] = lambda request: None
        self.requests: list[Request] = []
        self.speaks_tls = authority is not None
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if authority else 'http'}://{self.host}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*authority.server)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self) -> "Front":
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def asked_for(self, part: str) -> list[Request]:
        return [request for request in self.requests if part in request.path]
