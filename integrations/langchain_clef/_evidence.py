"""The evidence of a chain: what was retrieved, as far as it reached the writer's prompt."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, ToolMessage

from clef_judge import InputError, Passage
from langchain_clef._capture import MIN_FRAGMENT, Capture, ModelCall
from langchain_clef._tool_results import split_numbered, tool_results

_SENTENCE_END = re.compile(r"(?<=[.!?。！？])\s+|\n+")
_LABEL_REACH = 400  # How far from a passage its title or source is looked for.
_CLAIMED = "\0"


class Source(NamedTuple):
    passage: Passage
    document: Document | None = None


class _Match(NamedTuple):
    start: int
    end: int
    text: str
    document: Document


def sources_seen(capture: Capture, writer: ModelCall | None, question: str) -> list[Source]:
    """The evidence in the order that `writer` read it."""
    if writer is None:  # No LangChain model ran, so there is no prompt to compare with.
        if capture.document_lists:
            return as_sources(capture.document_lists[-1])
        return as_sources(split_numbered(capture.contexts))
    sources = documents_seen(capture, writer, question)
    if not capture.document_lists:
        prompt = _prompt_of(writer)
        seen = [
            text for text in capture.contexts if text.strip() and any(s in prompt for s in _spellings(text))
        ]
        parts = [text for text in seen if not any(other != text and other in text for other in seen)]
        sources = as_sources(split_numbered(parts))
    return sources + as_sources(tool_results(writer.messages))


def documents_seen(capture: Capture, writer: ModelCall, question: str) -> list[Source]:
    """The documents in the writer's prompt, then those that reached it through another model's reply."""
    candidates = _candidates(capture.document_lists)
    if not candidates:
        return []
    sources = _find(candidates, _prompt_of(writer), question)
    earlier = [call for call in capture.calls[: capture.calls.index(writer)] if not call.in_retriever]
    readers = [_prompt_of(writer)]
    relayed: list[Source] = []
    for call in reversed(earlier):  # Map-reduce, refine and translation steps.
        reply = call.text.strip()
        if len(reply) >= MIN_FRAGMENT and any(reply in prompt for prompt in readers):
            readers.append(_prompt_of(call))
            relayed[:0] = _find(candidates, readers[-1], question)
    known = {id(source.document) for source in sources}
    return sources + list({id(s.document): s for s in relayed if id(s.document) not in known}.values())


def as_sources(evidence: Any) -> list[Source]:
    """Read evidence that the application supplied."""
    if isinstance(evidence, str | Document | Passage):
        evidence = [evidence]
    if isinstance(evidence, Mapping) or not isinstance(evidence, Iterable):
        raise InputError(f"The evidence must be a list, not {type(evidence).__name__}.")
    return [_as_source(item) for item in evidence]


def _as_source(item: Any) -> Source:
    match item:
        case Document():
            return Source(_passage(item.page_content, item), item)
        case Passage():
            return Source(item)
        case str():
            return Source(Passage(item))
        case {"page_content": str(text)}:
            return _as_source(Document(text, id=item.get("id"), metadata=item.get("metadata") or {}))
        case {"text": str(text)}:
            return Source(Passage(text, item.get("id"), item.get("version")))
    raise InputError(f"A passage must be a Document, a Passage or a string, not {type(item).__name__}.")


def _passage(text: str, document: Document, label: str = "") -> Passage:
    metadata = document.metadata
    names = [str(name) for name in (document.id, metadata.get("id"), metadata.get("source")) if name]
    shown = [name for name in names if f"[{name}]" in label]
    return Passage(text, next(iter(shown + names), None), metadata.get("version"))


def _prompt_of(call: ModelCall) -> str:
    # Earlier answers are never evidence, and tool results are read apart.
    return "\n".join(m.text for m in call.messages if not isinstance(m, AIMessage | ToolMessage))


def _candidates(lists: Sequence[Sequence[Document]]) -> dict[str, list[Document]]:
    """By text, longest first, the documents of the latest list that had it. One list may hold it twice."""
    found: dict[str, list[Document]] = {}
    for documents in lists:
        latest: dict[str, list[Document]] = {}
        for document in documents:
            latest.setdefault(document.page_content, []).append(document)
        found |= latest
    return {text: found[text] for text in sorted(found, key=len, reverse=True)}


def _find(candidates: dict[str, list[Document]], prompt: str, question: str) -> list[Source]:
    """Each stretch of the prompt is claimed once, so an extract is not counted again inside its original."""
    matches: list[_Match] = []
    missing: list[Document] = []
    for text, documents in candidates.items():
        for index, document in enumerate(documents if text.strip() else ()):
            spelling = next((spelling for spelling in _spellings(text) if spelling in prompt), None)
            if spelling is None:
                missing += [document] if index == 0 else []
                break
            start = prompt.find(spelling)
            matches.append(_Match(start, start + len(spelling), text, document))
            prompt = prompt.replace(spelling, _CLAIMED * len(spelling), 1)
    if question:
        prompt = prompt.replace(question, _CLAIMED * len(question))
    for document in missing:
        if pieces := list(_fragments(document.page_content, prompt)):
            start, end = prompt.find(pieces[0]), prompt.find(pieces[-1]) + len(pieces[-1])
            matches.append(_Match(start, end, " ".join(pieces), document))
            for piece in pieces:
                prompt = prompt.replace(piece, _CLAIMED * len(piece), 1)
    return [_with_label(match, prompt) for match in sorted(matches, key=lambda match: match.start)]


def _spellings(text: str) -> Iterator[str]:
    """The ways in which prompts commonly render a document."""
    text = text.strip()
    yield text
    yield repr(text)[1:-1]
    yield text.replace("\n", " ")
    yield " ".join(text.split())
    yield json.dumps(text)[1:-1]
    yield json.dumps(text, ensure_ascii=False)[1:-1]


def _fragments(text: str, prompt: str) -> Iterator[str]:
    """What is left in the prompt of a document that was cut short or edited on its way there."""
    after_match = False
    for sentence in _SENTENCE_END.split(text.strip()):
        if not sentence or sentence[:MIN_FRAGMENT] not in prompt:
            after_match = False
        elif after_match or len(sentence) >= MIN_FRAGMENT:
            absent = bisect_left(range(len(sentence) + 1), True, key=lambda n: sentence[:n] not in prompt)
            after_match = absent > len(sentence)
            yield sentence[: absent - 1]


def _with_label(match: _Match, prompt: str) -> Source:
    """Add the metadata that the prompt shows beside the passage, such as its title or date."""
    before = prompt[max(0, match.start - _LABEL_REACH) : match.start].rpartition(_CLAIMED)[2]
    after = prompt[match.end : match.end + _LABEL_REACH].partition(_CLAIMED)[0]
    label = f"{before}\n{after}"
    shown = [
        f"{key}: {value}\n"
        for key, value in match.document.metadata.items()
        if _is_shown(key, str(value), label)
    ]
    return Source(_passage("".join(shown) + match.text, match.document, label), match.document)


def _is_shown(key: str, value: str, label: str) -> bool:
    if not value or value not in label:
        return False
    # A short value, such as a page number, counts only next to its name.
    return len(value) > 7 or bool(
        re.search(rf"(?i){re.escape(str(key))}\W{{1,4}}{re.escape(value)}\b", label)
    )
