"""What the caller's own handlers and streams are told: progress, sources and the served message."""

from collections.abc import Sequence
from typing import Any, TypeVar

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackManager, CallbackManager
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig

from clef_judge import Outcome
from clef_judge.adapters import Flow, Step
from langchain_clef._capture import ModelCall
from langchain_clef._messages import as_chunk
from langchain_clef._scope import Operators, ambient, manager_of, runtime_of

_Manager = TypeVar("_Manager", CallbackManager, AsyncCallbackManager)


class Audience:
    """The handlers that the quiet scope shuts out.

    Their events are fired by hand. Running a stand-in model would also reach LangSmith and usage counters,
    which heard the real call and would count its tokens twice.
    """

    def __init__(self, config: RunnableConfig, operators: Operators) -> None:
        self._config = config
        self._source: BaseCallbackManager = manager_of(config)
        self._runtime = runtime_of(config)
        self._handlers = [handler for handler in self._source.handlers if handler not in operators]
        if self._handlers:
            # LangChain adds the handlers of configure hooks to every run, inside the scope too.
            ambient = CallbackManager.configure()
            heard = {type(handler) for handler in (*ambient.handlers, *ambient.inheritable_handlers)}
            self._handlers = [handler for handler in self._handlers if type(handler) not in heard]

    def progress(self, activity: str) -> Step:
        return self._event("clef_progress", {"stage": activity})

    def conclude(self, outcome: Outcome) -> Flow[None]:
        yield self._event("clef_outcome", outcome.to_dict())

    def show_sources(self, question: str, documents: Sequence[Document]) -> Flow[None]:
        if not self._handlers or not documents:
            return

        def call() -> None:
            manager = self._manager(CallbackManager)
            manager.on_retriever_start(None, question, name="evidence").on_retriever_end(documents)

        async def acall() -> None:
            manager = self._manager(AsyncCallbackManager)
            run = await manager.on_retriever_start(None, question, name="evidence")
            await run.on_retriever_end(documents)

        yield Step(call, acall)

    def show_message(self, question: str, message: AIMessage, writer: ModelCall | None) -> Flow[None]:
        """Play `message` as one model call, under the writer's name and tags, by which clients filter."""
        if not self._handlers:
            return
        name, tags = (writer.name, writer.tags) if writer else ("ClefJudge", [])
        start: tuple[Any, ...] = ({"name": name}, [[HumanMessage(question)]])
        chunk = ChatGenerationChunk(message=as_chunk(message))
        result = LLMResult(generations=[[ChatGeneration(message=message)]])

        def call() -> None:
            for run in self._manager(CallbackManager, tags).on_chat_model_start(*start, name=name):
                run.on_llm_new_token(chunk.text, chunk=chunk)
                run.on_llm_end(result)

        async def acall() -> None:
            for run in await self._manager(AsyncCallbackManager, tags).on_chat_model_start(*start, name=name):
                await run.on_llm_new_token(chunk.text, chunk=chunk)
                await run.on_llm_end(result)

        yield Step(call, acall)

    def _event(self, name: str, data: dict[str, Any]) -> Step:
        run_id = self._source.parent_run_id

        def write() -> bool:
            if self._runtime is not None:
                with ambient(self._config):  # The writer reads its graph's place from there.
                    self._runtime.stream_writer({name: data})
            return bool(self._handlers)

        def call() -> None:
            if write():
                self._manager(CallbackManager).on_custom_event(name, data, run_id=run_id)

        async def acall() -> None:
            if write():
                await self._manager(AsyncCallbackManager).on_custom_event(name, data, run_id=run_id)

        return Step(call, acall)

    def _manager(self, kind: type[_Manager], tags: Sequence[str] = ()) -> _Manager:
        manager = kind(
            handlers=[],
            parent_run_id=self._source.parent_run_id,
            tags=list(dict.fromkeys([*self._source.inheritable_tags, *self._config.get("tags", ()), *tags])),
            metadata={**self._source.inheritable_metadata, **self._config.get("metadata", {})},
        )
        # Set afterwards, since OpenTelemetry's instrumentors add their tracer in the constructor.
        manager.handlers, manager.inheritable_handlers = list(self._handlers), []
        return manager
