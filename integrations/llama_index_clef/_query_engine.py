"""The gate around a query engine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import AsyncStreamingResponse
from llama_index.core.llms import LLM
from llama_index.core.prompts.mixin import PromptDictType, PromptMixinType
from llama_index.core.schema import NodeWithScore, QueryBundle

from clef_judge import ConfigError, Gate
from clef_judge.adapters import Flow, Step, adrive, drive
from llama_index_clef._guard import FactsSource, Guard
from llama_index_clef._responses import AnyResponse, Stream, as_stream, drain
from llama_index_clef._spans import traced


class ClefQueryEngine(BaseQueryEngine):
    """Serves a query engine's answer only if it passes the gate, and a notice otherwise.

    The outcome is in `response.metadata["clef"]`. A stream starts once the whole answer has passed.

    Args:
        query_engine: Any query engine. It is asked once for each query.
        gate: A gate with `release=` set.
        llm: Writes the rewrite, instead of the model that wrote the draft.
        facts: What the application vouches for, or a function that gives it for each query.
        streaming: Whether to return a stream. By default, when `query_engine` does.

    Raises:
        ConfigError: The gate rewrites, `llm` is not given, and the engine may have steps after its LLM.
    """

    def __init__(
        self,
        query_engine: BaseQueryEngine,
        *,
        gate: Gate,
        llm: LLM | None = None,
        facts: FactsSource = None,
        streaming: bool | None = None,
    ) -> None:
        if not isinstance(query_engine, BaseQueryEngine):
            raise ConfigError(
                f"ClefQueryEngine wraps a query engine, such as index.as_query_engine(), "
                f"not {type(query_engine).__name__}."
            )
        self._query_engine = query_engine
        self._guard = Guard.around(query_engine, gate, llm, facts)
        self._streaming = streaming
        super().__init__(query_engine.callback_manager)

    def _get_prompt_modules(self) -> PromptMixinType:
        # Under the engine's own keys, so that existing calls to `update_prompts` keep working.
        return self._query_engine._get_prompt_modules()

    def _get_prompts(self) -> PromptDictType:
        return self._query_engine._get_prompts()

    def _update_prompts(self, prompts: PromptDictType) -> None:
        self._query_engine._update_prompts(prompts)

    def retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._query_engine.retrieve(query_bundle)

    async def aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        engine: Any = self._query_engine  # The base class does not declare it.
        nodes: list[NodeWithScore] = await engine.aretrieve(query_bundle)
        return nodes

    def synthesize(
        self,
        query_bundle: QueryBundle,
        nodes: list[NodeWithScore],
        additional_source_nodes: Sequence[NodeWithScore] | None = None,
    ) -> AnyResponse:
        """The engine's answer from `nodes`, gated like that of `query`."""
        ask = partial(self._query_engine.synthesize, query_bundle, nodes, additional_source_nodes)
        return drive(self._answer(query_bundle, ask, asynchronous=False))

    async def asynthesize(
        self,
        query_bundle: QueryBundle,
        nodes: list[NodeWithScore],
        additional_source_nodes: Sequence[NodeWithScore] | None = None,
    ) -> AnyResponse:
        """`synthesize`, without blocking the event loop."""
        ask = partial(self._query_engine.asynthesize, query_bundle, nodes, additional_source_nodes)
        return await adrive(self._answer(query_bundle, ask, asynchronous=True))

    def _query(self, query_bundle: QueryBundle) -> AnyResponse:
        ask = partial(self._query_engine.query, query_bundle)
        return drive(self._answer(query_bundle, ask, asynchronous=False))

    async def _aquery(self, query_bundle: QueryBundle) -> AnyResponse:
        ask = partial(self._query_engine.aquery, query_bundle)
        return await adrive(self._answer(query_bundle, ask, asynchronous=True))

    def _answer(self, query: QueryBundle, ask: Callable[[], Any], *, asynchronous: bool) -> Flow[AnyResponse]:
        guard = self._guard
        with traced("ClefQueryEngine", question=query.query_str) as tracers:
            exchange = guard.begin(query.query_str, tracers)
            drafted = yield from guard.draft(exchange, self._ask(ask))
            if guard.observes:
                served = guard.observe_response(exchange, drafted)
            else:
                served = yield from guard.review(exchange, drafted)
        if isinstance(served, Stream):
            return served
        if isinstance(drafted, Stream) and self._streaming is None:
            return as_stream(served, asynchronous=isinstance(drafted, AsyncStreamingResponse))
        return as_stream(served, asynchronous=asynchronous) if self._streaming else served

    def _ask(self, ask: Callable[[], Any]) -> Flow[AnyResponse]:
        engine = self._query_engine
        response: object = yield Step(ask, ask)
        if not isinstance(response, AnyResponse):
            raise ConfigError(f"{type(engine).__name__} returned {type(response).__name__}, not a response.")
        if not self._guard.observes:
            yield from drain(response)
        return response
