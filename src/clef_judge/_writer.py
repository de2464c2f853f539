"""A user's writer, sync or async, as a flow."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from clef_judge._draft import DraftLike
from clef_judge._errors import InputError
from clef_judge._flow import Flow, Step
from clef_judge._prompts import Prompt
from clef_judge._run import WriterFlow

Writer: TypeAlias = Callable[[Prompt], DraftLike | Awaitable[DraftLike]]


def as_flow(writer: Writer | None) -> WriterFlow | None:
    if writer is None:
        return None

    def flow(prompt: Prompt) -> Flow[DraftLike]:
        def call() -> Any:
            if inspect.iscoroutine(written := writer(prompt)):
                written.close()
                raise InputError("An async writer needs `await gate.arun(...)`.")
            return written

        async def acall() -> Any:
            is_async = inspect.iscoroutinefunction(writer)
            written = writer(prompt) if is_async else await asyncio.to_thread(writer, prompt)
            return await written if inspect.isawaitable(written) else written

        written: DraftLike | None = yield Step(call, acall)
        return "" if written is None else written

    return flow
