"""The gate as a LangChain runnable."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, Self

from langchain_core.messages import AIMessage
from langchain_core.runnables import AddableDict, ConfigurableFieldSpec, Runnable, RunnableConfig
from langchain_core.runnables.base import coerce_to_runnable

from clef_judge import ConfigError, Gate, Outcome
from clef_judge.adapters import Flow, adrive, drive, require_release
from langchain_clef._anatomy import refuse_leaks
from langchain_clef._chain import GatedChain, Options, Request
from langchain_clef._conversation import Selector, ensure_selectors
from langchain_clef._messages import as_chunk
from langchain_clef._pipeline import Pipeline
from langchain_clef._replay import invocation
from langchain_clef._scope import Operators, Tracers
from langchain_clef._session import FactsOption, Session, fixed_facts


class ClefJudgeRunnable(Runnable[Any, Any]):
    """Wraps a RAG chain so that only an answer that passed the gate leaves it, by any channel.

    It takes the chain's input and gives the chain's kind of output, with a notice in place of an answer that
    was not released.

    Args:
        chain: The chain, without memory or a checkpointer.
        gate: A gate with `release=` set.
        llm: Writes the rewrite, if the chain's own model is inside a function or a graph. Pipe it into
            whatever that function does to the model's reply.
        question: A key of the input, or a function of it.
        evidence: A key of the output or the input, or a function of `(input, output)`.
        answer: A key of the output, or a function that picks a string or message out of it.
        history: A key of the input, or a function of it.
        facts: What the application vouches for, or a function of the input that gives it.
        keep: Keys of a dict output to return unchecked, as they are.
        conversational: Let through a turn that claims nothing. By default, when the input has a history.
        annotate: Give a message list content, with `Citation` annotations.
        include_outcome: Return `{"output": ..., "outcome": Outcome}`.
        tracers: Callback handlers, or their classes, that may see rejected drafts, as LangSmith does.

    Raises:
        ConfigError: The chain could leak a draft, or could not be repaired faithfully.
    """

    def __init__(
        self,
        chain: Runnable[Any, Any],
        *,
        gate: Gate,
        llm: Runnable[Any, Any] | None = None,
        question: Selector | None = None,
        evidence: Selector | None = None,
        answer: Selector | None = None,
        history: Selector | None = None,
        facts: FactsOption = None,
        keep: Sequence[str] = (),
        conversational: bool | None = None,
        annotate: bool = False,
        include_outcome: bool = False,
        tracers: Tracers = (),
    ) -> None:
        self._configure(gate, include_outcome, tracers)
        ensure_selectors(question=question, evidence=evidence, answer=answer, history=history)
        options = Options(
            None if llm is None else _as_runnable("llm", llm),
            question,
            evidence,
            answer,
            history,
            fixed_facts(facts),
            (keep,) if isinstance(keep, str) else tuple(keep),
            conversational,
            annotate,
        )
        self._chain: Runnable[Any, Any] | None = _as_runnable("chain", chain)
        self._source: GatedChain | Pipeline = GatedChain(self._chain, gate, self._operators, options)
        self._parts = [part for part in (self._chain, options.llm) if part is not None]

    @classmethod
    def from_llm(
        cls,
        llm: Runnable[Any, Any],
        retriever: Runnable[str, Any],
        *,
        gate: Gate,
        system_prompt: str | None = None,
        structured: bool | None = None,
        facts: FactsOption = None,
        annotate: bool = False,
        include_outcome: bool = False,
        tracers: Tracers = (),
    ) -> Self:
        """Build a whole pipeline that takes a question, or a list of messages, and gives an `AIMessage`.

        Args:
            llm: The writer.
            retriever: Gives documents for a question.
            gate: A gate with `release=` set.
            system_prompt: Sent ahead of the gate's own prompt.
            structured: Ask for cited blocks instead of prose. By default, if the model has structured output.
        """
        self = cls.__new__(cls)
        self._configure(gate, include_outcome, tracers)
        self._chain = None
        self._parts = [llm, retriever] = [_as_runnable("llm", llm), _as_runnable("retriever", retriever)]
        refuse_leaks([llm], self._operators)
        self._source = Pipeline(llm, retriever, system_prompt, structured, fixed_facts(facts), annotate)
        return self

    def _configure(self, gate: Gate, include_outcome: bool, tracers: Tracers) -> None:
        require_release(gate)
        self._gate, self._include_outcome, self._operators = gate, include_outcome, Operators(tracers)

    @property
    def InputType(self) -> Any:
        return str if self._chain is None else self._chain.InputType

    @property
    def OutputType(self) -> Any:
        if self._include_outcome:
            return dict[str, Any]
        return AIMessage if self._chain is None else self._chain.OutputType

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        if self._chain is None:
            return super().get_input_schema(config)
        return self._chain.get_input_schema(config)

    def get_output_schema(self, config: RunnableConfig | None = None) -> Any:
        if self._chain is None or self._include_outcome:
            return super().get_output_schema(config)
        return self._chain.get_output_schema(config)

    @property
    def config_specs(self) -> list[ConfigurableFieldSpec]:
        return list({spec.id: spec for part in self._parts for spec in part.config_specs}.values())

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        def run(value: Any, run_manager: object, config: RunnableConfig) -> Any:
            return drive(self._answer(value, config, kwargs))

        return self._call_with_config(run, input, config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        async def run(value: Any, run_manager: object, config: RunnableConfig) -> Any:
            return await adrive(self._answer(value, config, kwargs))

        return await self._acall_with_config(run, input, config)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        """Yield the served output once it is judged; in `"observe"`, the chain's own chunks as they come."""

        def run(_: Iterator[Any], run_manager: object, config: RunnableConfig) -> Iterator[Any]:
            if (watch := self._watch(input, config)) is None:
                yield _as_chunk(drive(self._answer(input, config, kwargs)))
                return
            for chunk in watch.chain.stream(input, watch.config, **kwargs):
                yield AddableDict(output=chunk) if self._include_outcome else chunk
            outcome = drive(watch.finish_stream())
            if self._include_outcome:
                yield AddableDict(outcome=outcome)

        yield from self._transform_stream_with_config(iter([input]), run, config)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        async def inputs() -> AsyncIterator[Any]:
            yield input

        async def run(
            _: AsyncIterator[Any], run_manager: object, config: RunnableConfig
        ) -> AsyncIterator[Any]:
            if (watch := self._watch(input, config)) is None:
                yield _as_chunk(await adrive(self._answer(input, config, kwargs)))
                return
            async for chunk in watch.chain.astream(input, watch.config, **kwargs):
                yield AddableDict(output=chunk) if self._include_outcome else chunk
            outcome = await adrive(watch.finish_stream())
            if self._include_outcome:
                yield AddableDict(outcome=outcome)

        async for chunk in self._atransform_stream_with_config(inputs(), run, config):
            yield chunk

    def __repr__(self) -> str:
        return f"ClefJudgeRunnable(gate={self._gate!r})"

    def _answer(self, value: Any, config: RunnableConfig, kwargs: dict[str, Any]) -> Flow[Any]:
        if watch := self._watch(value, config):
            output = yield invocation(watch.chain, value, watch.config, kwargs)
            outcome = yield from watch.finish(output)
        else:
            session = Session(self._gate, config, self._operators)
            with session.traced(self.get_name(), {"input": value}):
                output, outcome = yield from self._source.answer(session, value, kwargs)
        return {"output": output, "outcome": outcome} if self._include_outcome else output

    def _watch(self, value: Any, config: RunnableConfig) -> "_Watch | None":
        if self._gate.mode != "observe" or self._chain is None or not isinstance(self._source, GatedChain):
            return None
        return _Watch(self._chain, self._source, Session(self._gate, config, self._operators), value, config)


class _Watch:
    """One call in `"observe"`: the chain runs under the caller's config, with one more listener."""

    def __init__(
        self,
        chain: Runnable[Any, Any],
        source: GatedChain,
        session: Session,
        value: Any,
        config: RunnableConfig,
    ) -> None:
        self.chain, self._source, self._session = chain, source, session
        self._request = Request(value, source.options)
        self.config = session.listening(config)

    def finish(self, output: Any) -> Flow[Outcome]:
        with self._session.traced("ClefJudgeRunnable", {"input": self._request.value}):
            return (yield from self._source.observe(self._session, self._request, output))

    def finish_stream(self) -> Flow[Outcome]:
        """A graph's chunks do not add up to its output, so that is taken from its end event."""
        return self.finish(self._session.capture.last_output)


def _as_runnable(name: str, value: Any) -> Runnable[Any, Any]:
    if not (isinstance(value, Runnable) or callable(value)):
        raise ConfigError(f"{name} must be a LangChain runnable, not {type(value).__name__}.")
    runnable: Runnable[Any, Any] = coerce_to_runnable(value)
    return runnable


def _as_chunk(output: Any) -> Any:
    if isinstance(output, Mapping):
        return AddableDict({key: _as_chunk(value) for key, value in output.items()})
    return as_chunk(output) if isinstance(output, AIMessage) else output
