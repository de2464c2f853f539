"""Build the response that is served, from the outcome and from nothing that could hold a draft."""

from collections.abc import Collection, Mapping
from typing import Any

from llama_index.core.base.base_selector import MultiSelection, SingleSelection
from llama_index.core.base.response.schema import PydanticResponse, Response
from llama_index.core.schema import NodeWithScore

from clef_judge import Outcome
from llama_index_clef._responses import AnyResponse

# An LLM wrote these too, but they record how the evidence was fetched and answer nothing.
_QUERIES = ("sql_query",)


def served_response(
    drafted: AnyResponse, outcome: Outcome, nodes: list[NodeWithScore], unjudged: Collection[str]
) -> Response | PydanticResponse:
    """`outcome` in the shape of `drafted`. `unjudged` is what was written on the way to it."""
    as_written = outcome.answer is not None and not outcome.repaired
    unjudged = [text for text in unjudged if text not in outcome.text]
    of_nodes = {node.node_id: node.metadata for node in nodes}
    metadata: dict[str, Any] = {}
    for key, value in (drafted.metadata or {}).items():
        if key in of_nodes:
            metadata[key] = of_nodes[key]
        elif isinstance(value, MultiSelection):  # The router's reasons are the LLM's words.
            choices = [SingleSelection(index=index, reason="") for index in value.inds]
            metadata[key] = MultiSelection(selections=choices)
        elif isinstance(value, int | float) or (
            as_written and (key in _QUERIES or not _holds_any(value, unjudged))
        ):
            metadata[key] = value
    metadata["clef"] = outcome.to_dict()
    if as_written and isinstance(drafted, PydanticResponse):
        return PydanticResponse(drafted.response, nodes, metadata)
    return Response(outcome.text, nodes, metadata)


def _holds_any(value: object, texts: Collection[str]) -> bool:
    if isinstance(value, AnyResponse):
        return True
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set):
        return any(_holds_any(item, texts) for item in value)
    return any(text in str(value) for text in texts)
