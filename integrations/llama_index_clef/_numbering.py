"""The number under which a writer sees a node."""

import copy
import re
from typing import Any

from llama_index.core.base.llms.types import TextBlock
from llama_index.core.schema import BaseNode, MetadataMode, TextNode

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
    text = node.get_content()
    if (label := _label(node)) and (isinstance(node, NumberedNode) or text.startswith(label)):
        return int(node.metadata[NUMBER_KEY])
    found = _CITATION_ENGINE_LABEL.match(text)
    return int(found[1]) if found else None


def writer_view(node: BaseNode) -> str:
    """The text and the metadata that a synthesizer shows of `node`, without the postprocessor's number."""
    return node.get_content(MetadataMode.LLM).removeprefix(_label(node))
