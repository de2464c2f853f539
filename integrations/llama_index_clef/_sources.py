"""Find a response's evidence: the retrieved text that its writer really saw."""

import re
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from llama_index.core.schema import BaseNode, NodeWithScore

from clef_judge import Passage
from llama_index_clef._authorship import is_generated, retrieved_nodes
from llama_index_clef._capture import Capture
from llama_index_clef._numbering import number_of, writer_view
from llama_index_clef._prompt_text import PromptText
from llama_index_clef._responses import AnyResponse, text_of

# How the sub-question and multi-step engines write a generated answer into a node.
_SUB_ANSWER = re.compile(r"Sub question: .*?\nResponse: |\nQuestion: .*?\nAnswer: ", re.DOTALL)


class Sources(NamedTuple):
    nodes: list[NodeWithScore]
    """The response's source nodes that are safe to serve, in the order of their numbers."""
    passages: list[Passage]
    """The evidence. Number N is at N - 1, and a number under which nothing was shown is blank."""


def sources_of(response: AnyResponse, capture: Capture) -> Sources:
    """The sources of `response`. If `capture` holds no prompt, its nodes count as shown in full."""
    shown = [call.shown for call in capture.writer_calls]
    prompts = PromptText(shown) if shown else None
    retrieved = {node.node_id for node in retrieved_nodes(capture)}

    def is_source(node: NodeWithScore) -> bool:
        return node.node_id in retrieved or not (
            _is_sub_answer(node) or is_generated(node.get_content(), capture.calls)
        )

    served = list(filter(is_source, response.source_nodes))
    unlisted: list[NodeWithScore] = []
    direct = _direct_answers(capture)
    if direct and not any(answer is response for answer in direct):
        # Other engines answered along the way. Their answers are not evidence, but their sources are.
        inner_sources = {node.node_id for answer in direct for node in answer.source_nodes}
        texts = _inner_answers(response, capture)
        served = [
            node
            for node in served
            if node.node_id in inner_sources or not any(text in node.get_content() for text in texts)
        ]
        for answer in direct:
            if not response.source_nodes or prompts is None or prompts.holds(text_of(answer)):
                unlisted += filter(is_source, answer.source_nodes)
    elif not response.source_nodes and prompts:
        unlisted = [node for node in _as_last_seen(capture) if is_source(node) and _shown(node.node, prompts)]
    listed = {node.node_id for node in served}
    unlisted = list({node.node_id: node for node in unlisted if node.node_id not in listed}.values())
    served, nodes = _once_each(served), _once_each(served + unlisted)
    in_order = sorted(zip(_numbers(served), served, strict=True), key=lambda pair: pair[0])
    return Sources([node for _, node in in_order], passages_of(nodes, prompts))


def passages_of(nodes: Sequence[NodeWithScore], prompts: PromptText | None) -> list[Passage]:
    """As much of each node as `prompts` hold, at the place of its number."""
    numbers = _numbers(nodes)
    passages = [Passage("")] * max(numbers, default=0)
    for number, node in zip(numbers, nodes, strict=True):
        version = document.hash if (document := node.node.source_node) else None
        passages[number - 1] = Passage(_shown(node.node, prompts), node.node_id, version)
    return passages


def written_along_the_way(response: AnyResponse, capture: Capture) -> set[str]:
    """What LLMs and other engines wrote on the way to `response`."""
    return _inner_answers(response, capture) | {call.output.strip() for call in capture.calls} - {""}


def _inner_answers(response: AnyResponse, capture: Capture) -> set[str]:
    others = (answer.response for answer in capture.answers if answer.response is not response)
    return {text_of(other).strip() for other in others} - {""}


def _as_last_seen(capture: Capture) -> list[NodeWithScore]:
    """Each node in the form and order in which a retriever or postprocessor last handed it on."""
    latest: dict[str, NodeWithScore] = {}
    for found in capture.found:
        for node in found.nodes:
            latest.pop(node.node_id, None)
            latest[node.node_id] = node
    return list(latest.values())


def _once_each(nodes: list[NodeWithScore]) -> list[NodeWithScore]:
    """Without repeats of one text under one number, as when two engines find the same passage."""
    first: dict[object, NodeWithScore] = {}
    for index, node in enumerate(nodes):
        number = number_of(node.node)
        first.setdefault((number, writer_view(node.node)) if number else index, node)
    return list(first.values())


def _direct_answers(capture: Capture) -> list[AnyResponse]:
    """The responses that were written without asking another engine."""
    by_span = {answer.span: answer.response for answer in capture.answers}
    direct = dict(by_span)
    for span, response in by_span.items():
        for ancestor in capture.ancestors(span):
            if by_span.get(ancestor) is not response:
                direct.pop(ancestor, None)
    return list({id(response): response for response in direct.values()}.values())


def _is_sub_answer(node: NodeWithScore) -> bool:
    return node.score is None and not node.node.relationships and bool(_SUB_ANSWER.match(node.get_content()))


def _numbers(nodes: Sequence[NodeWithScore]) -> list[int]:
    """Each node's own number unless an earlier node has it, and otherwise the next that is free."""
    numbers: list[int | None] = []
    taken: set[int | None] = {None}
    for node in nodes:
        number = number_of(node.node)
        numbers.append(None if number in taken else number)
        taken.add(number)
    free = count(max(number or 0 for number in taken) + 1)
    return [number or next(free) for number in numbers]


def _shown(node: BaseNode, prompts: PromptText | None) -> str:
    full = writer_view(node)
    if prompts is None or prompts.holds(full):
        return full
    bare = node.get_content()  # Custom engines often leave the metadata out.
    return max((prompts.part_of(view) for view in dict.fromkeys([full, bare])), key=len)
