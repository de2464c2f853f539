"""The typed System One client."""

import time
from collections.abc import Mapping, Sequence
from typing import Literal, Self

import httpx
from pydantic import SecretStr

from clef_judge._budget import RateLimit
from clef_judge._errors import JudgeError, Reason
from clef_judge._flow import Flow, Step, adrive, drive
from clef_judge._meter import Meter
from clef_judge._settings import ensure, ensure_positive
from clef_judge._verdict import malformed
from clef_judge.clef._endpoint import resolve
from clef_judge.clef._failures import refusal, request_id
from clef_judge.clef._images import Image, data_urls
from clef_judge.clef._questions import Content, Question
from clef_judge.clef._reply import Decision, parse_json, read_decision
from clef_judge.clef._request import Request
from clef_judge.clef._retries import with_retries
from clef_judge.clef._transport import Reply, Transport

_WORKERS_AI_PER_MINUTE = 300


class ClefClient:
    """Asks Clef, or any System One server, typed questions about a state.

    One client serves any number of threads and event loops.

    Args:
        model: The model's name. There is never a fallback to another.
        url: The complete address of a System One server. Without it, requests go to Workers AI.
        api_token: For Workers AI, defaults to `CLOUDFLARE_API_TOKEN`. With `url`, there is no default.
        account_id: Defaults to `CLOUDFLARE_ACCOUNT_ID`.
        gateway: The id of an AI Gateway to go through.
        context_window: In tokens. Defaults to the hosted model's, or to 16,384 with `url`.
        timeout: Seconds for one attempt.
        retries: Further attempts after a transient failure.
        max_concurrency: Calls in flight from all threads, and from each event loop. Others wait.
        requests_per_minute: Calls past this wait. Defaults to 300 on Workers AI; `None` is no limit.
        usd_per_million_tokens: Defaults to the hosted model's price.
        bare_images: Send images as bare base64, as Ollama wants, instead of data URLs.
    """

    def __init__(
        self,
        *,
        model: str = "clef",
        url: str | None = None,
        api_token: str | SecretStr | None = None,
        account_id: str | None = None,
        gateway: str | None = None,
        context_window: int | None = None,
        timeout: float = 30,
        retries: int = 2,
        max_concurrency: int = 100,
        requests_per_minute: int | Literal["default"] | None = "default",
        usd_per_million_tokens: float | None = None,
        bare_images: bool = False,
    ) -> None:
        endpoint = resolve(model, url, api_token, account_id, gateway)
        if requests_per_minute == "default":
            requests_per_minute = _WORKERS_AI_PER_MINUTE if endpoint.account else None
        price = endpoint.usd_per_million_tokens if usd_per_million_tokens is None else usd_per_million_tokens
        window = endpoint.window if context_window is None else context_window
        ensure_positive(timeout=timeout, usd_per_million_tokens=price or 1)
        ensure(type(retries) is int and 0 <= retries <= 10, "retries must be a whole number from 0 to 10.")
        for name, count in [
            ("context_window", window),
            ("max_concurrency", max_concurrency),
            ("requests_per_minute", 1 if requests_per_minute is None else requests_per_minute),
        ]:
            ensure(type(count) is int and count > 0, f"{name} must be a positive whole number.")
        self.model, self.endpoint, self.context_window = endpoint.model, endpoint.name, window
        self.usd_per_million_tokens = price
        key = f"{endpoint.account or endpoint.name}/{endpoint.model}"
        self.rate_limit = RateLimit(key, requests_per_minute) if requests_per_minute else None
        self._retries, self._bare_images = retries, bare_images
        self._transport = Transport(endpoint.url, endpoint.headers, timeout, max_concurrency)

    def decide(
        self,
        state: Content,
        questions: Mapping[str, Question],
        *,
        images: Sequence[Image] = (),
        deadline: float = 60,
    ) -> Decision:
        """Answer up to 64 `questions` about `state` in one call, within `deadline` seconds in all.

        Raises:
            InputError: The request breaks a documented limit. Nothing was sent.
            JudgeError: No valid answer came, or the server may not have read the whole state.
        """
        return drive(self._decide(state, questions, images, deadline))

    async def adecide(
        self,
        state: Content,
        questions: Mapping[str, Question],
        *,
        images: Sequence[Image] = (),
        deadline: float = 60,
    ) -> Decision:
        """`decide`, without blocking the event loop."""
        return await adrive(self._decide(state, questions, images, deadline))

    def close(self) -> None:
        """Close idle connections. The client can still be used."""
        self._transport.close()

    async def aclose(self) -> None:
        await self._transport.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"ClefClient(model={self.model!r}, endpoint={self.endpoint!r})"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Frameworks copy their components; a copy shares the connections.

    def _decide(
        self, state: Content, questions: Mapping[str, Question], images: Sequence[Image], deadline: float
    ) -> Flow[Decision]:
        ensure_positive(deadline=deadline)
        meter = Meter(time.monotonic() + deadline, self.usd_per_million_tokens, self.rate_limit)
        pictures = (yield Step(lambda: data_urls(images))) if images else []
        if self._bare_images:
            pictures = [picture.partition(",")[2] for picture in pictures]
        request = Request(state, questions, pictures)
        return (yield from request.guarded(self.context_window, self._send(request, meter)))

    def _send(self, request: Request, meter: Meter) -> Flow[Decision]:
        return with_retries(lambda: self._attempt(request, meter), self._retries, meter.remaining)

    def _attempt(self, request: Request, meter: Meter) -> Flow[Decision]:
        body = request.body(self.model)

        # Failures are returned, so that the meter can tell a refusal, which is free, from unknown usage.
        def post() -> Decision | JudgeError:
            try:
                return _read(self._transport.post(body, meter.deadline), request)
            except (httpx.HTTPError, OSError, JudgeError) as error:
                return self._failure(error)

        async def apost() -> Decision | JudgeError:
            try:
                return _read(await self._transport.apost(body), request)
            except (httpx.HTTPError, OSError, JudgeError) as error:
                return self._failure(error)

        try:
            result = yield from meter.spend(
                request.most_tokens, Step(post, apost), lambda r: _billed(r, request)
            )
        except TimeoutError:
            result = JudgeError("The deadline passed while waiting for the server.", Reason.DEADLINE)
        if isinstance(result, Decision):
            return result
        meter.check_deadline()
        raise result

    def _failure(self, error: Exception) -> JudgeError:
        if isinstance(error, JudgeError):
            return error.with_traceback(None)
        # Only the type is kept, since httpx's errors hold the request.
        if isinstance(error, httpx.ConnectError | httpx.ProxyError):
            advice = "its certificate is not trusted" if "CERTIFICATE" in str(error) else "check the address"
            return _NotSentError(f"Cannot connect to {self.endpoint}: {advice}.", retryable=True)
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            return JudgeError(f"{self.endpoint} did not answer in time. See timeout=.", retryable=True)
        return JudgeError(
            f"The connection to {self.endpoint} broke ({type(error).__name__}).", retryable=True
        )


class _NotSentError(JudgeError):
    pass


def _read(reply: Reply, request: Request) -> Decision | JudgeError:
    if reply.status != 200:
        return refusal(reply.status, reply.headers, reply.body)
    decision = read_decision(parse_json(reply.body), request.questions, request_id(reply.headers))
    return malformed("it reports no usage") if decision.input_tokens is None else decision


def _billed(result: Decision | JudgeError, request: Request) -> int | None:
    if isinstance(result, Decision):
        return request.billed(result.input_tokens)
    refused = result.status is not None and 300 <= result.status < 500 and result.status != 408
    return 0 if refused or isinstance(result, _NotSentError) else None
