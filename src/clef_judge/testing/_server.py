"""A System One server on loopback, for tests that should cross a real socket."""

import asyncio
import io
import json
import socket
import struct
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.client import parse_headers
from typing import Any, NamedTuple, Self

from clef_judge._budget import MemoryLedger, RateLimit
from clef_judge.clef._request import MAX_BODY_BYTES
from clef_judge.testing._fake import phrases
from clef_judge.testing._faults import Fault
from clef_judge.testing._model import Answerer, decide, violation

_WORKERS_AI_ROUTE = "/ai/run/@cf/cloudflare/"


class Received(NamedTuple):
    path: str
    headers: dict[str, str]
    """Names are in lower case."""
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class SystemOneServer:
    """Speaks the protocol and enforces Workers AI's documented limits. Its answers are simulated.

    Use it in a `with` block. `url` serves bare replies; `environment` points `ClefJudge()` at its Workers AI
    route. By default it picks each question's first option, so every block passes, but a chat turn
    counts as a claim.

    Args:
        reject: A question that quotes one of these phrases gets its second option, such as `contradicted`.
        answer: Overrides answers with a label, or the probability of the first option or of yes.
        latency: Seconds before each reply.
        context_window: Longer requests are refused. `Fault.truncate` cuts them silently instead.
        token: If set, the bearer token that requests must carry.
        requests_per_minute: Requests past this get HTTP 429.
        faults: Asked for each request's fault, once those given to `fail_next` are used up.
        keep: How many of the latest requests `requests` holds.
    """

    def __init__(
        self,
        *,
        reject: Iterable[str] = (),
        answer: Answerer | None = None,
        latency: float = 0,
        context_window: int = 65_536,
        token: str | None = None,
        requests_per_minute: int | None = None,
        faults: Callable[[Received], Fault | None] | None = None,
        keep: int = 10_000,
    ) -> None:
        self._reject, self._answer, self._latency, self._window = (
            phrases(reject),
            answer,
            latency,
            context_window,
        )
        self._token, self._faults = token, faults
        self._rate = RateLimit("all", requests_per_minute) if requests_per_minute else None
        self._ledger = MemoryLedger()
        self._queued: deque[Fault] = deque()
        self.requests: deque[Received] = deque(maxlen=keep)
        self.connections_opened = self.connections_open = self.most_in_flight = self._in_flight = 0

    def fail_next(self, *faults: Fault) -> None:
        """Give each of the next requests one of `faults`, in order."""
        self._queued.extend(faults)

    @property
    def url(self) -> str:
        return f"{self._origin}/v1/systemone"

    @property
    def environment(self) -> dict[str, str]:
        return {
            "CLOUDFLARE_BASE_URL": f"{self._origin}/client/v4",
            "CLOUDFLARE_ACCOUNT_ID": f"test-{self._origin.rpartition(':')[2]}",
            "CLOUDFLARE_API_TOKEN": self._token or "test-token",
        }

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self._origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[listener], name="system-one", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        async def serve() -> None:
            server = await asyncio.start_server(self._converse, sock=listener, backlog=2048)
            await self._stop.wait()
            server.close()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections_opened += 1
        self.connections_open += 1
        # asyncio sets this only on sockets that name their protocol.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while True:
                    first_line, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
                    headers = {name.lower(): value for name, value in parse_headers(io.BytesIO(rest)).items()}
                    body = await reader.readexactly(int(headers.get("content-length", 0)))
                    await self._serve(Received(first_line.split()[1].decode(), headers, body), reader, writer)
        finally:
            self.connections_open -= 1
            writer.transport.abort()

    async def _serve(
        self, request: Received, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.requests.append(request)
        self._in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            fault = (
                self._queued.popleft() if self._queued else self._faults(request) if self._faults else None
            )
            fault = fault or Fault()
            if delay := self._latency + fault.delay:
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay):
                        await reader.read(1)  # Returns only if the client hangs up.
                    raise ConnectionResetError
            await _deliver(writer, *self._respond(request, fault))
        finally:
            self._in_flight -= 1

    def _respond(self, request: Received, fault: Fault) -> tuple[Fault, bytes]:
        if fault.body is not None:
            return fault, fault.body
        result = fault if fault.status != 200 else self._decide(request, fault)
        if isinstance(result, Fault):
            errors = [{"message": result.message, "code": result.code}]
            return result, json.dumps(
                {"errors": errors, "success": False, "result": {}, "messages": []}
            ).encode()
        if fault.change:
            fault.change(result)
        if _WORKERS_AI_ROUTE in request.path:
            result = {"result": result, "success": True, "errors": [], "messages": []}
        return fault, json.dumps(result).encode()

    def _decide(self, request: Received, fault: Fault) -> dict[str, Any] | Fault:
        route = request.path.partition("?")[0]
        model = route.partition(_WORKERS_AI_ROUTE)[2]
        if not model and route != "/v1/systemone":
            return Fault.error(404, 7000, "No route for that URI")
        if self._token and request.headers.get("authorization") != f"Bearer {self._token}":
            return Fault.error(401, 10000, "Authentication error")
        if self._rate and self._ledger.book(self._rate, 0) is None:
            return Fault.error(429, 3021, "Too many requests in a minute")
        if len(request.body) > MAX_BODY_BYTES:
            return Fault.error(413, 3006, "Request is too large")
        try:
            body = request.json()
        except ValueError:
            return Fault.error(400, 6003, "The body is not JSON")
        return violation(body, model) or decide(
            body, self._window, fault.read_tokens, self._reject, self._answer
        )


async def _deliver(writer: asyncio.StreamWriter, fault: Fault, body: bytes) -> None:
    if fault.delivery == "reset":
        writer.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
        )
        raise ConnectionResetError
    if fault.delivery == "half":
        body = body[: len(body) // 2]
    length = 2**40 if fault.delivery == "endless" else len(body)
    headers = {"content-type": "application/json", **fault.headers, "content-length": length}
    lines = [f"HTTP/1.1 {fault.status} Simulated", *(f"{name}: {value}" for name, value in headers.items())]
    message = "\r\n".join([*lines, "", ""]).encode() + body
    step = 1 if fault.delivery == "drip" else len(message)
    for start in range(0, len(message), step):
        writer.write(message[start : start + step])
        await writer.drain()
        if fault.delivery == "drip":
            await asyncio.sleep(0.02)
    while fault.delivery == "endless":
        writer.write(b" " * 2**16)
        await writer.drain()
        await asyncio.sleep(0)
