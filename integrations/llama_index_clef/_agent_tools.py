"""Make an agent's tools say what evidence they found, and gate the answers that they generate."""

import copy
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from llama_index.core.base.llms.types import TextBlock
from llama_index.core.base.response.schema import Response
from llama_index.core.objects import ObjectRetriever
from llama_index.core.schema import NodeWithScore
from llama_index.core.tools import AsyncBaseTool, BaseTool, ToolOutput, adapt_to_async_tool
from pydantic import BaseModel, Field

from clef_judge import Passage
from clef_judge.adapters import Flow, adrive, without_text
from llama_index_clef._authorship import is_generated, without_generated
from llama_index_clef._capture import Answer, Capture
from llama_index_clef._guard import Exchange, Guard
from llama_index_clef._numbering import number_of
from llama_index_clef._prompt_text import PromptText
from llama_index_clef._query_engine import ClefQueryEngine
from llama_index_clef._responses import AnyResponse, as_list, drain, text_of
from llama_index_clef._sources import passages_of, sources_of
from llama_index_clef._spans import traced
from llama_index_clef._stock import ends_with_its_model
from llama_index_clef._tool_numbers import Finder, in_citations, in_labels, shifted, split_numbered


class SourcedOutput(ToolOutput):
    """A tool's output, with the evidence that it gives the agent."""

    passages: list[Passage] = Field(default_factory=list, exclude=True, repr=False)
    numbers: Finder | None = Field(default=None, exclude=True, repr=False)
    """Where its text refers to `passages` by number, if it does."""

    def counted_from(self, offset: int) -> "SourcedOutput":
        """A copy that numbers its passages after the `offset` that the agent has already been given."""
        if self.numbers is None:
            return self
        count = len(self.passages)
        blocks = [
            TextBlock(text=shifted(block.text, self.numbers, count, offset))
            if isinstance(block, TextBlock)
            else block
            for block in self.blocks
        ]
        passages = [
            replace(each, text=shifted(each.text, in_labels, count, offset)) for each in self.passages
        ]
        return self.model_copy(update={"blocks": blocks, "passages": passages})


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
        data: list[Passage] = []
        if not (answers or is_answer or streamed or is_generated(output.content, capture.calls)):
            if (rest := without_generated(output.content, capture)) is None:
                return _as_data(output, exchange.question)
            data = [Passage(rest, output.tool_name)] if rest else []
        if answers and _passes_on_gated(output.content, answers, capture):
            released = [answer.response for answer in answers if _was_answered(answer.response)]
            return _sourced(
                output, _merged(sources_of(each, capture).passages for each in released), in_citations
            )
        # An LLM wrote this output or part of it, and the agent's events and memory are about to show it.
        drafted, faithful = _as_draft(output, answers)
        passages = sources_of(drafted, capture).passages + data
        if self.guard.observes:
            return _sourced(output, passages)
        with traced("ClefFunctionAgent.tool", question=exchange.question) as exchange.tracers:
            served = yield from replace(self.guard, faithful=faithful).review(exchange, drafted, data)
        as_written = _was_answered(served) and text_of(served) == text_of(drafted)
        content = output.content if as_written else str(served)
        gated = ToolOutput(output.tool_name, content, raw_input=output.raw_input, raw_output=served)
        return _sourced(gated, passages if _was_answered(served) else [], in_citations)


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


def watched_retriever(
    retriever: ObjectRetriever[Any], watch: Callable[[BaseTool], AsyncBaseTool]
) -> ObjectRetriever[Any]:
    """A copy of a tool retriever that passes each tool that it finds through `watch`."""

    async def aretrieve(query: Any) -> list[AsyncBaseTool]:
        return [watch(tool) for tool in await retriever.aretrieve(query)]

    duplicate = copy.copy(retriever)
    vars(duplicate)["aretrieve"] = aretrieve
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
    return Response(_readable(output), raw.source_nodes if isinstance(raw, AnyResponse) else []), False


def _readable(output: ToolOutput) -> str:
    """The output's text, or a list of its values if it is a dict, a list or a model."""
    raw, content = output.raw_output, output.content
    if isinstance(raw, BaseModel | dict | list) and content == str(raw):
        return as_list(raw.model_dump() if isinstance(raw, BaseModel) else raw)
    if content.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return as_list(json.loads(content))
    return content


def _was_answered(response: AnyResponse) -> bool:
    """After a notice the agent has seen nothing of the sources, so they back nothing that it says."""
    return bool((response.metadata or {}).get("clef", {}).get("answer"))


def _passes_on_gated(content: str, answers: list[Answer], capture: Capture) -> bool:
    """Whether all that was written in `content` is answers that a gate has already decided."""
    for _, engine, response in answers:
        status = (response.metadata or {}).get("clef", {}).get("status")
        decided = isinstance(engine, ClefQueryEngine) and status not in (None, "observed")
        if not decided or str(response) not in content:
            return False
    for answer in answers:
        content = content.replace(str(answer.response), "")
    return without_generated(content, capture) is None


def _merged(packs: Iterable[list[Passage]]) -> list[Passage]:
    """The evidence of several answers. Passages keep their numbers unless another has taken them."""
    merged: list[Passage] = []
    for pack in packs:
        if any(
            old.text and new.text and old.text != new.text for old, new in zip(merged, pack, strict=False)
        ):
            merged += pack
        else:
            merged = [
                old if old.text else new for old, new in zip_longest(merged, pack, fillvalue=Passage(""))
            ]
    return merged


def _as_data(output: ToolOutput, arguments: str) -> SourcedOutput:
    raw, content = output.raw_output, output.content
    if isinstance(raw, list) and raw and all(isinstance(item, NodeWithScore) for item in raw):
        numbers = in_labels if any(number_of(item.node) for item in raw) else None
        return _sourced(output, passages_of(raw, PromptText([content])), numbers)
    # A tool that hands back the model's own words is no witness to them.
    if output.is_error or f"\n{content.strip()}\n" in f"\n{arguments}\n":
        return _sourced(output, [])
    if listed := split_numbered(content, output.tool_name):
        return _sourced(output, listed, in_labels)
    return _sourced(output, [Passage(content, output.tool_name)])


def _sourced(output: ToolOutput, passages: list[Passage], numbers: Finder | None = None) -> SourcedOutput:
    sourced = SourcedOutput.model_construct(**vars(output))
    sourced.passages, sourced.numbers = passages, numbers
    sourced._exception = output.exception
    return sourced
