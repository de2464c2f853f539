"""The number under which a writer sees a node."""

import copy
import re
import threading
from typing import Any

from llama_index.core.base.llms.types import TextBlock
from llama_index.core.schema import BaseNode, MetadataMode, NodeWithScore, TextNode

NUMBER_KEY = "clef_number"

_CITATION_ENGINE_LABEL = re.compile(r"Source ([1-9][0-9]{0,2}):\n")


class NumberedNode(TextNode):
    """Shows its number to the LLM alone.

    Its text stays clean, so `CitationQueryEngine`, which rebuilds plain nodes, shows only its own numbers.
    """

    def get_content(self, metadata_mode: MetadataMode = MetadataMode.NONE) -> str:
        content = super().get_content(metadata_mode)
        return _label(self) + content if metadata_mode == MetadataMode.LLM else content

    def get_content_blocks(self, metadata_mode: MetadataMode = MetadataMode.NONE) -> list[Any]:
        blocks = super().get_content_blocks(metadata_mode)
        return [TextBlock(text=_label(self)), *blocks] if metadata_mode == MetadataMode.LLM else blocks


def _label(node: BaseNode) -> str:
    return f"[{node.metadata[NUMBER_KEY]}] " if NUMBER_KEY in node.metadata else ""


def numbered(node: BaseNode, number: int) -> BaseNode:
    """A copy of `node` under `number`, which later edits to the original do not reach."""
    changes: dict[str, Any] = {
        "metadata": {**copy.deepcopy(node.metadata), NUMBER_KEY: number},
        "excluded_llm_metadata_keys": list(dict.fromkeys([*node.excluded_llm_metadata_keys, NUMBER_KEY])),
        "excluded_embed_metadata_keys": list(dict.fromkeys([*node.excluded_embed_metadata_keys, NUMBER_KEY])),
        "relationships": dict(node.relationships),
    }
    if type(node) in (TextNode, NumberedNode):
        return NumberedNode.model_construct(**node.__dict__ | changes)
    # Images and other kinds of node must keep their class, so their text carries the number.
    other = node.model_copy(update=changes)
    other.set_content(_label(other) + node.get_content().removeprefix(_label(node)))
    return other


def number_of(node: BaseNode) -> int | None:
    """The number that `ClefEvidencePostprocessor` or `CitationQueryEngine` showed with `node`, if any."""
    if _shows_label(node):
        return int(node.metadata[NUMBER_KEY])
    found = _CITATION_ENGINE_LABEL.match(node.get_content())
    return int(found[1]) if found else None


def _shows_label(node: BaseNode) -> bool:
    label = _label(node)
    return bool(label) and (isinstance(node, NumberedNode) or node.get_content().startswith(label))


def writer_view(node: BaseNode) -> str:
    """The text and the metadata that a synthesizer shows of `node`, without the postprocessor's number."""
    return node.get_content(MetadataMode.LLM).removeprefix(_label(node))


class Numbering:
    """One sequence of numbers for the engines that answer one question, each of which counts from 1.

    Their answers are merged with their citations, so one number must not stand for two passages.
    """

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._lock = threading.Lock()

    def claim(self, nodes: list[NodeWithScore]) -> None:
        """Replace each node whose number stands for another text by a copy under a number of its own."""
        with self._lock:
            for index, item in enumerate(nodes):
                if (number := number_of(item.node)) is None:
                    continue
                text = _CITATION_ENGINE_LABEL.sub("", writer_view(item.node), count=1)
                if self._texts.setdefault(number, text) != text:
                    known = (other for other, shown in self._texts.items() if shown == text)
                    number = next(known, max(self._texts) + 1)
                    self._texts[number] = text
                    nodes[index] = NodeWithScore(node=_renumbered(item.node, number), score=item.score)


def _renumbered(node: BaseNode, number: int) -> BaseNode:
    if _shows_label(node):
        return numbered(node, number)
    chunk = node.model_copy()
    chunk.set_content(_CITATION_ENGINE_LABEL.sub(f"Source {number}:\n", node.get_content(), count=1))
    return chunk
