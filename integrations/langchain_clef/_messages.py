"""Build the messages that leave the gate. Nothing is copied from a draft but its bookkeeping."""

import re
import uuid
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.messages.content import Citation, create_citation

from clef_judge import Outcome
from langchain_clef._evidence import Source

IDENTIFIER = re.compile(r"[A-Za-z0-9_.:/@+=?&#%~-]{0,256}")

# Where providers put a reply's words or tokens besides its content.
_TEXT_KEYS = re.compile(
    r"logprob|^(?:content|text|token|message|reasoning|thinking|refusal|parsed)$|_text$|_content$"
)


def served_message(
    outcome: Outcome,
    drafts: Sequence[BaseMessage],
    passages: Sequence[Source] = (),
    *,
    annotate: bool = False,
) -> AIMessage:
    """The outcome's text, with the id and metadata of the last draft and the usage of all."""
    message = bare_message(drafts[-1] if drafts else AIMessage(""))
    message.content = outcome.text
    message.usage_metadata = _total_usage(drafts)
    message.response_metadata["clef"] = outcome.to_dict()
    if annotate or (drafts and isinstance(drafts[-1].content, list)):
        block: dict[str, Any] = {"type": "text", "text": outcome.text}
        if outcome.citations:
            block["annotations"] = _annotations(outcome, passages)
        message.content = [block]
        message.response_metadata["output_version"] = "v1"  # Standard blocks, not the provider's own.
    return message


def bare_message(draft: BaseMessage) -> AIMessage:
    """An empty message with the draft's id, name, usage and metadata."""
    metadata = _bookkeeping(draft.response_metadata, draft.text.strip())
    metadata.pop("output_version", None)
    return AIMessage(
        "",
        id=draft.id or f"lc_run--{uuid.uuid4()}",
        name=draft.name,
        usage_metadata=getattr(draft, "usage_metadata", None),
        response_metadata=metadata,
    )


def tool_calls_only(message: AIMessage) -> AIMessage:
    """`message` without the text and reasoning beside its tool calls."""
    bare = bare_message(message)
    bare.tool_calls = list(message.tool_calls)
    # Opaque to a reader, and some providers refuse the next request without them.
    bare.additional_kwargs = {k: v for k, v in message.additional_kwargs.items() if "signature" in k}
    return bare


def as_chunk(message: AIMessage) -> AIMessageChunk:
    fields = {key: value for key, value in message if key != "type"}
    return AIMessageChunk(**fields, chunk_position="last")


def continued(messages: Sequence[BaseMessage], draft: str, feedback: str) -> list[BaseMessage]:
    """The writer's conversation, with its draft and what was wrong with it. Providers refuse empty turns."""
    return [*messages, AIMessage(draft.strip() or "(no answer)"), HumanMessage(feedback)]


def _bookkeeping(metadata: Mapping[str, Any], draft: str) -> dict[str, Any]:
    """Keep numbers and identifiers. Free text and lists, such as log-probabilities, can spell the draft."""
    kept: dict[str, Any] = {}
    for key, value in metadata.items():
        if _TEXT_KEYS.search(str(key)):
            continue
        if isinstance(value, Mapping):
            kept[key] = _bookkeeping(value, draft)
        elif isinstance(value, int | float | None) or (
            isinstance(value, str) and value != draft and IDENTIFIER.fullmatch(value)
        ):
            kept[key] = value
    return kept


def _total_usage(drafts: Sequence[BaseMessage]) -> UsageMetadata | None:
    usages: list[UsageMetadata] = [u for draft in drafts if (u := getattr(draft, "usage_metadata", None))]
    return reduce(add_usage, usages) if usages else None


def _annotations(outcome: Outcome, passages: Sequence[Source]) -> list[Citation]:
    annotations = []
    for citation in outcome.citations:
        passage, document = passages[citation.number - 1]
        metadata = document.metadata if document else {}
        links = (metadata.get("url"), metadata.get("source"))
        url = next((u for u in links if isinstance(u, str) and u.startswith(("https://", "http://"))), None)
        title = metadata.get("title") or metadata.get("source") or citation.id
        annotations += [
            create_citation(
                url=url,
                title=None if title is None else str(title),
                start_index=start,
                end_index=end,
                cited_text=passage.text,
                number=citation.number,
                passage_id=citation.id,
                sha256=citation.sha256,
            )
            for start, end in citation.spans
        ]
    return annotations
