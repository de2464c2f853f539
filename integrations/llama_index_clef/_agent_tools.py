"""Make an agent's tools say what evidence they found, and gate the answers that they generate."""

import copy
from dataclasses import replace
from typing import Any

from llama_index.core.base.response.schema import Response
from llama_index.core.schema import NodeWithScore
from llama_index.core.tools import AsyncBaseTool, BaseTool, ToolOutput, adapt_to_async_tool
from pydantic import Field

from clef_judge import Passage
from clef_judge.adapters import Flow, adrive, without_text
from llama_index_clef._capture import Answer, Capture
from llama_index_clef._guard import Exchange, Guard
from llama_index_clef._prompt_text import PromptText
from llama_index_clef._query_engine import ClefQueryEngine
from llama_index_clef._responses import AnyResponse, drain, text_of
from llama_index_clef._sources import is_generated, passages_of, sources_of
from llama_index_clef._spans import traced
from llama_index_clef._stock import ends_with_its_model


class SourcedOutput(ToolOutput):
    """A tool's output, with the evidence that it gives the agent."""

    passages: list[Passage] = Field(default_factory=list, exclude=True, repr=False)


class _WatchedCall:
    """Stands in for one tool's `acall`."""

    def __init__(self, tool: AsyncBaseTool, guard: Guard) -> None:
        self.tool = tool
        self.guard = guard

    async def __call__(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        words = [value for value in (*args, *kwargs.values()) if isinstance(value, str)]
        exchange = self.guard.begin("\n".join(words))
        try:
            with exchange.capture.active():
                output = await self.tool.acall(*args, **kwargs)
                if isinstance(output.raw_output, AnyResponse):
                    await adrive(drain(output.raw_output))
        except Exception as error:
            # The agent needs a tool's own errors to correct itself, and the workflow's to wait for a person.
            is_signal = type(error).__module__.startswith("workflows.")
            if self.guard.observes or is_signal or not exchange.capture.written:
                raise
            clean = without_text(error)
        else:
            return await adrive(self._with_evidence(exchange, output))
        raise clean

    def _with_evidence(self, exchange: Exchange, output: ToolOutput) -> Flow[ToolOutput]:
        capture = exchange.capture
        answers = _outermost_answers(capture)
        is_answer = self.tool.metadata.return_direct or isinstance(output.raw_output, AnyResponse)
        streamed = any(call.streamed for call in capture.calls)  # As an agent used as a tool does.
        if not (answers or is_answer or streamed or is_generated(output.content, capture.calls)):
            return _sourced(output, _data_passages(output, exchange.question))
        if answers and all(_passed_on_gated(answer, output) for answer in answers):
            released = [answer.response for answer in answers if _was_answered(answer.response)]
            return _sourced(output, [p for answer in released for p in sources_of(answer, capture).passages])
        # An LLM wrote this output, and the agent's events and memory are about to show it.
        drafted, faithful = _as_draft(output, answers)
        if self.guard.observes:
            return _sourced(output, sources_of(drafted, capture).passages)
        with traced("ClefFunctionAgent.tool", question=exchange.question) as exchange.tracers:
            served = yield from replace(self.guard, faithful=faithful).review(exchange, drafted)
        gated = ToolOutput(output.tool_name, str(served), raw_input=output.raw_input, raw_output=served)
        return _sourced(gated, sources_of(drafted, capture).passages if _was_answered(served) else [])


def watched(tool: BaseTool, guard: Guard) -> AsyncBaseTool:
    """A copy of `tool` whose outputs are `SourcedOutput`s. It keeps its class, which agents test for."""
    original = adapt_to_async_tool(tool)
    if isinstance(call := vars(original).get("acall"), _WatchedCall):
        if call.guard == guard:
            return original
        original = call.tool
    duplicate = copy.copy(original)
    vars(duplicate)["acall"] = _WatchedCall(original, guard)
    return duplicate


def is_watched(tool: BaseTool) -> bool:
    return isinstance(vars(tool).get("acall"), _WatchedCall)


def _outermost_answers(capture: Capture) -> list[Answer]:
    spans = {answer.span for answer in capture.answers}
    return [
        answer
        for answer in capture.answers
        if spans.isdisjoint(capture.ancestors(answer.span)) and text_of(answer.response)
    ]


def _as_draft(output: ToolOutput, answers: list[Answer]) -> tuple[AnyResponse, bool]:
    """The output as a response, and whether it is just what one stock engine's LLM wrote."""
    if len(answers) == 1 and output.content == str(answers[0].response):
        return answers[0].response, ends_with_its_model(answers[0].engine)
    raw = output.raw_output
    return Response(output.content, raw.source_nodes if isinstance(raw, AnyResponse) else []), False


def _was_answered(response: AnyResponse) -> bool:
    """After a notice the agent has seen nothing of the sources, so they back nothing that it says."""
    return bool((response.metadata or {}).get("clef", {}).get("answer"))


def _passed_on_gated(answer: Answer, output: ToolOutput) -> bool:
    """Whether the tool hands on an answer that a gate has already decided, so that none need do it again."""
    outcome = (answer.response.metadata or {}).get("clef", {})
    decided = isinstance(answer.engine, ClefQueryEngine) and outcome.get("status") not in (None, "observed")
    return decided and str(answer.response) in output.content


def _data_passages(output: ToolOutput, arguments: str) -> list[Passage]:
    raw, content = output.raw_output, output.content
    if isinstance(raw, list) and raw and all(isinstance(item, NodeWithScore) for item in raw):
        return passages_of(raw, PromptText([content]))
    # A tool that hands back the model's own words is no witness to them.
    echoes = f"\n{content.strip()}\n" in f"\n{arguments}\n"
    return [] if output.is_error or echoes else [Passage(content, output.tool_name)]


def _sourced(output: ToolOutput, passages: list[Passage]) -> SourcedOutput:
    sourced = SourcedOutput.model_construct(**vars(output))
    sourced.passages = passages
    sourced._exception = output.exception
    return sourced
