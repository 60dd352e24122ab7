"""A TCP relay to one of the benchmark's own servers, with a port for each client, which counts the bytes."""

import asyncio
import resource
import threading
from collections import Counter
from contextlib import closing, suppress
from functools import partial


class Meter:
    """Runs from entering the context until leaving it. One thread serves hundreds of clients."""

    def __init__(self, server_port: int) -> None:
        self._server_port = server_port
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._servers: list[asyncio.Server] = []
        self._relays: set[asyncio.Task[None]] = set()
        self._bytes: Counter[str] = Counter()
        self._taken: Counter[str] = Counter()

    def __enter__(self) -> "Meter":
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def listen(self, client: str) -> int:
        """Returns the port."""
        self._bytes[client] = 0
        starting = asyncio.start_server(partial(self._accept, client), "127.0.0.1", 0)
        self._servers.append(asyncio.run_coroutine_threadsafe(starting, self._loop).result())
        return int(self._servers[-1].sockets[0].getsockname()[1])

    def take(self) -> dict[str, int]:
        """The bytes of each client in both directions, since the last call."""
        before, self._taken = self._taken, self._bytes.copy()
        return {client: count - before[client] for client, count in self._taken.items()}

    async def _close(self) -> None:
        for server in self._servers:
            server.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, client: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relay = self._loop.create_task(self._relay(client, reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, client: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError), closing(writer):
            replies, requests = await asyncio.open_connection("127.0.0.1", self._server_port)
            await asyncio.gather(self._copy(client, reader, requests), self._copy(client, replies, writer))

    async def _copy(self, client: str, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError), closing(sink):
            while data := await source.read(1 << 16):
                self._bytes[client] += len(data)
                sink.write(data)
                await sink.drain()
