"""An agent's `structured_response` as a draft, and back."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, ToolMessage
from pydantic import BaseModel


def as_draft(structured: Any) -> str:
    """Every value as a paragraph of its own. Numbers and flags are claims too, so they keep their names."""
    leaves = list(_leaves(_plain(structured), ""))
    if len(leaves) == 1 and isinstance(leaves[0][1], str) and leaves[0][0] in _field_names(structured):
        return leaves[0][1]
    return "\n\n".join(f"{name}: {value}" if name else str(value) for name, value in leaves)


def released_response(
    response: ModelResponse[Any], served: AIMessage, *, run_tools: bool
) -> ModelResponse[Any]:
    """Rebuilt from the parsed value, since the model's own JSON may hold more than the schema kept."""
    message, *rest = response.result
    receipts = {receipt.tool_call_id: receipt for receipt in rest if isinstance(receipt, ToolMessage)}
    value = _plain(response.structured_response)
    if receipts and isinstance(message, AIMessage):
        served.content = ""
        served.tool_calls = [
            {**call, "args": value} if call["id"] in receipts else call
            for call in message.tool_calls
            if run_tools or call["id"] in receipts
        ]
    else:
        served.content = json.dumps(value, ensure_ascii=False)
    served.response_metadata.pop("output_version", None)
    return ModelResponse([served, *receipts.values()], response.structured_response)


def _field_names(value: Any) -> set[str]:
    """Names that come from the schema. A plain dict's keys may be the model's own."""
    if isinstance(value, BaseModel):
        return set(type(value).model_fields)
    return {field.name for field in fields(value)} if is_dataclass(value) else {"answer", "text", "response"}


def _plain(value: Any) -> Any:
    """JSON values for every field, even one that the model's own serializer would leave out."""
    if isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            found = list(_leaves(item, f"{name} {key}".strip()))
            # Without a value, a field name claims nothing, but a key made of words might.
            yield from found or ([] if key.isidentifier() else [("", key)])
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, name)
    elif value is not None and value != "":
        yield name, value
