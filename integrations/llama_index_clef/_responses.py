"""Read LlamaIndex's four kinds of response, and put text back into their shape."""

import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import AbstractContextManager
from typing import Any

from llama_index.core.async_utils import asyncio_run
from llama_index.core.base.response.schema import (
    AsyncStreamingResponse,
    PydanticResponse,
    Response,
    StreamingResponse,
)

from clef_judge.adapters import Flow, Step

Stream = StreamingResponse | AsyncStreamingResponse
AnyResponse = Response | PydanticResponse | Stream


def text_of(response: AnyResponse) -> str:
    """The text that a reader would get. A stream must have been drained."""
    if isinstance(response, Stream):
        return response.response_txt or ""
    if isinstance(response, PydanticResponse):
        return as_list(response.response.model_dump(mode="json")) if response.response else ""
    return response.response or ""


def draft_of(response: AnyResponse) -> str:
    """The text to judge. A synthesizer's placeholder for having no nodes or no reply is not an answer."""
    text = text_of(response)
    return "" if text == "Empty Response" else text


def as_list(data: Any) -> str:
    """One list item for each value. In JSON, every string would be read as a quotation."""
    return "\n".join(_lines(data))


def _lines(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _lines(item, f"{path} {name}".strip())
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _lines(item, path)
    elif value is not None:
        yield f"- {path}: {value}" if path else f"- {value}"


def drain(response: AnyResponse) -> Flow[None]:
    """Read a stream to its end, and leave it so that it can be read again."""
    if isinstance(response, StreamingResponse):
        yield Step(lambda: _drain(response))
    elif isinstance(response, AsyncStreamingResponse):
        yield Step(lambda: asyncio_run(_adrain(response)), lambda: _adrain(response))


def _drain(response: StreamingResponse) -> None:
    # A batch runner hands one response to several evaluators at once.
    with vars(response).setdefault("_clef_lock", threading.Lock()):
        try:
            response.get_response()
        finally:
            vars(response).pop("_clef_lock", None)
        response.response_gen = replay(text_of(response))


async def _adrain(response: AsyncStreamingResponse) -> None:
    try:
        await response.get_response()
    except BaseException:
        response.response_txt = None  # It holds the part that was read, which would pass for the whole.
        raise
    response.response_gen = areplay(text_of(response))


def replay(text: str) -> Generator[str, None, None]:
    yield text


async def areplay(text: str) -> AsyncGenerator[str, None]:
    yield text


def as_stream(response: Response | PydanticResponse, *, asynchronous: bool) -> Stream:
    """A new stream of `response`, which holds no reference to the draft's."""
    text = str(response)
    if asynchronous:
        return AsyncStreamingResponse(areplay(text), response.source_nodes, response.metadata, text)
    return StreamingResponse(replay(text), response.source_nodes, response.metadata, text)


def tee(
    response: Stream, scope: Callable[[], AbstractContextManager[None]], finished: Callable[[str], None]
) -> None:
    """Let `response` stream as it would, and call `finished` with its text once it has ended.

    Each token is fetched inside `scope`, since a synthesizer calls its LLM only when the first is asked for.
    """

    def watched(tokens: Iterator[str]) -> Generator[str, None, None]:
        seen = []
        while True:
            with scope():
                token = next(tokens, None)
            if token is None:
                break
            seen.append(token)
            yield token
        finished("".join(seen))

    async def awatched(tokens: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
        seen = []
        while True:
            with scope():
                token = await anext(tokens, None)
            if token is None:
                break
            seen.append(token)
            yield token
        finished("".join(seen))

    if isinstance(response, StreamingResponse):
        response.response_gen = watched(iter(response.response_gen))
    else:
        response.response_gen = awatched(response.response_gen)
