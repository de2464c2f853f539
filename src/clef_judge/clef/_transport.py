"""Pooled HTTP for threads and for any number of event loops.

httpcore scans its whole pool for each request, which is quadratic under load. So each connection has a
pool of its own, and a semaphore bounds how many are in use.
"""

import asyncio
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import closing
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.request import getproxies, proxy_bypass

import httpx

from clef_judge._verdict import malformed

C = TypeVar("C")

_MAX_REPLY_BYTES = 4 * 2**20
_KEEP_ALIVE = 30.0


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes


class _Idle(Generic[C]):
    """Connections not in use. The newest is taken first, so that a burst's surplus goes stale."""

    def __init__(self) -> None:
        self._entries: deque[tuple[float, C]] = deque()
        self._lock = threading.Lock()

    def take(self) -> C | None:
        with self._lock:
            return self._entries.pop()[1] if self._entries else None

    def put(self, connection: C) -> None:
        self._entries.append((time.monotonic(), connection))

    def expire(self, age: float) -> Iterator[C]:
        while True:
            with self._lock:
                if not self._entries or time.monotonic() - self._entries[0][0] < age:
                    return
                connection = self._entries.popleft()[1]
            yield connection


class _Clock:
    """Holds a blocking connection to a deadline. httpx times each read alone, which a slow drip outlasts."""

    deadline = 0.0

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            stream = info["return_value"]
            read = weakref.WeakMethod(stream.read)
            stream.read = lambda max_bytes, timeout=None: read()(max_bytes, self.left())  # type: ignore[misc]

    def left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left


class _LoopPool(NamedTuple):
    idle: _Idle[httpx.AsyncHTTPTransport]
    slots: asyncio.Semaphore
    lifetime: AsyncGenerator[None, None]


class Transport:
    """Posts to one address. A call waits for a connection until `deadline`, then has `timeout` seconds."""

    def __init__(self, url: httpx.URL, headers: httpx.Headers, timeout: float, connections: int) -> None:
        self._url, self._headers, self._timeout, self._connections = url, headers, timeout, connections
        proxies = {} if proxy_bypass(url.netloc.decode()) else getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        self._options: dict[str, Any] = {
            # Loading certificates takes tens of milliseconds, and plain HTTP never uses them.
            "verify": httpx.create_ssl_context(verify=url.scheme == "https"),
            "proxy": proxy if not proxy or "://" in proxy else f"http://{proxy}",
            "limits": httpx.Limits(max_connections=1, keepalive_expiry=_KEEP_ALIVE),
        }
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._idle: _Idle[tuple[httpx.HTTPTransport, _Clock]] = _Idle()
        self._slots = threading.Semaphore(self._connections)
        self._loops: dict[asyncio.AbstractEventLoop, _LoopPool] = {}
        self._pid = os.getpid()
        weakref.finalize(self, _close, self._idle, 0)

    def _request(self, body: bytes) -> httpx.Request:
        if self._pid != os.getpid():  # A forked child must not read its parent's replies.
            self._start_afresh()
        return httpx.Request("POST", self._url, headers=self._headers, content=body)

    def post(self, body: bytes, deadline: float) -> Reply:
        request = self._request(body)
        if not self._slots.acquire(timeout=max(0, deadline - time.monotonic())):
            raise TimeoutError
        try:
            _close(self._idle, _KEEP_ALIVE)
            connection, clock = self._idle.take() or (httpx.HTTPTransport(**self._options), _Clock())
            clock.deadline = min(deadline, time.monotonic() + self._timeout)
            try:
                request.extensions = {"timeout": httpx.Timeout(clock.left()).as_dict(), "trace": clock.trace}
                content = bytearray()
                with closing(connection.handle_request(request)) as response:
                    for chunk in response.iter_bytes():
                        _extend(content, chunk)
            except BaseException:
                connection.close()
                raise
            self._idle.put((connection, clock))
            return Reply(response.status_code, response.headers, bytes(content))
        finally:
            self._slots.release()

    async def apost(self, body: bytes) -> Reply:
        """The caller bounds the wait for a connection, by cancelling."""
        request = self._request(body)
        idle, slots, _ = await self._pool_of_this_loop()
        async with slots:
            await _aclose(idle, _KEEP_ALIVE)
            connection = idle.take() or httpx.AsyncHTTPTransport(**self._options)
            try:
                content = bytearray()
                async with asyncio.timeout(self._timeout):
                    response = await connection.handle_async_request(request)
                    async for chunk in response.aiter_bytes():
                        _extend(content, chunk)
            except BaseException:
                await connection.aclose()
                raise
            idle.put(connection)
            return Reply(response.status_code, response.headers, bytes(content))

    async def _pool_of_this_loop(self) -> _LoopPool:
        loop = asyncio.get_running_loop()
        if (pool := self._loops.get(loop)) is None:
            for ended in [other for other in list(self._loops) if other.is_closed()]:
                self._loops.pop(ended, None)
            idle: _Idle[httpx.AsyncHTTPTransport] = _Idle()
            pool = self._loops[loop] = _LoopPool(idle, asyncio.Semaphore(self._connections), _lifetime(idle))
            await anext(pool.lifetime)
        return pool

    def close(self) -> None:
        _close(self._idle, 0)

    async def aclose(self) -> None:
        self.close()
        if pool := self._loops.get(asyncio.get_running_loop()):
            await _aclose(pool.idle, 0)


def _extend(content: bytearray, chunk: bytes) -> None:
    content += chunk
    if len(content) > _MAX_REPLY_BYTES:
        raise malformed(f"it is longer than {_MAX_REPLY_BYTES:,} bytes")


def _close(idle: _Idle[tuple[httpx.HTTPTransport, _Clock]], age: float) -> None:
    for connection, _ in idle.expire(age):
        connection.close()


async def _aclose(idle: _Idle[httpx.AsyncHTTPTransport], age: float) -> None:
    for connection in idle.expire(age):
        await connection.aclose()


async def _lifetime(idle: _Idle[httpx.AsyncHTTPTransport]) -> AsyncGenerator[None, None]:
    """A loop closes its open generators as it shuts down, which is the one notice of that we can get."""
    try:
        yield
    finally:
        await _aclose(idle, 0)
