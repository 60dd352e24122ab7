"""A TCP relay to one of the tests' own servers, which can hold back its replies."""

import contextlib
import math
import socket
import threading


class Relay:
    """Listens from entering the context until leaving it."""

    def __init__(self, server_port: int) -> None:
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._changed = threading.Condition()
        self._allowance = math.inf
        self._sockets: list[socket.socket] = []
        self._silenced: set[socket.socket] = set()
        self.port: int = self._listener.getsockname()[1]
        self.host = f"127.0.0.1:{self.port}"

    def __enter__(self) -> "Relay":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for each in (self._listener, *self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        self.allow(math.inf)

    def allow(self, count: float) -> None:
        """Lets about `count` more bytes of replies through, and then keeps the connections silent."""
        with self._changed:
            self._allowance = count
            self._changed.notify_all()

    def silence_open_connections(self) -> None:
        """They carry nothing more, and stay open. New ones work."""
        self._silenced = set(self._sockets)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._server_port))
                self._sockets += client, server
                for ends in (client, server, False), (server, client, True):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket, metered: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 14):
                if source in self._silenced:
                    return
                with self._changed:
                    self._changed.wait_for(lambda: not metered or self._allowance > 0)
                    self._allowance -= len(data) * metered
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
