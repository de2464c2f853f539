"""The evidence of a chain: what was retrieved, as far as it reached the writer's prompt."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, ToolMessage

from clef_judge import InputError, Passage
from langchain_clef._capture import MIN_FRAGMENT, Capture, ModelCall
from langchain_clef._spelling import folded
from langchain_clef._tool_results import split_numbered, text_of_block, tool_results

_SENTENCE = re.compile(r"\S.*?(?:(?<=[.!?])(?=\s)|(?<=[。！？])|$)", re.MULTILINE)
_NUMBER = re.compile(r"\[([0-9]{1,3})\]")
_FILE_OR_YEAR = re.compile(r"\w+\.[a-z]{2,4}|[12][0-9]{3}")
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


def sources_seen(
    capture: Capture, writer: ModelCall | None, question: str, given: Collection[str]
) -> list[Source]:
    """The evidence in the order that `writer` read it. `given` is the strings in the chain's input."""
    if writer is None:  # No LangChain model ran, so there is no prompt to compare with.
        if capture.document_lists:
            return as_sources(capture.document_lists[-1])
        return as_sources(split_numbered(capture.contexts))
    sources, unclaimed = _documents_seen(capture, writer, question)
    if not capture.document_lists:
        sources = _texts_seen(capture.contexts, unclaimed)
    elif any(capture.document_lists):  # After an empty search, a context is a placeholder: "No results".
        # Where a chain searches, a context from its caller may be the conversation or the user's own text.
        sources += _texts_seen([text for text in capture.contexts if text not in given], unclaimed)
    sources = sources or _texts_seen(capture.tool_texts, unclaimed)
    return sources + as_sources(tool_results(writer.messages))


def _texts_seen(texts: Sequence[str], prompt: str) -> list[Source]:
    """Those of `texts` that a folded prompt shows, in its order. Of a whole and its parts, the parts."""
    forms = {form: text for text in texts if (form := folded(text)) and form in prompt}
    parts = [form for form in forms if not any(other != form and other in form for other in forms)]
    return as_sources(split_numbered([forms[form] for form in sorted(parts, key=prompt.find)]))


def documents_seen(capture: Capture, writer: ModelCall, question: str) -> list[Source]:
    """The documents in the writer's prompt, then those that reached it through another model's reply."""
    return _documents_seen(capture, writer, question)[0] if writer.document_lists else []


def _documents_seen(capture: Capture, writer: ModelCall, question: str) -> tuple[list[Source], str]:
    """Also gives the rest of the writer's prompt."""
    candidates, readers = _candidates(writer.document_lists), [_prompt_of(writer)]
    sources, unclaimed = _find(candidates, readers[0], question)
    earlier = [call for call in capture.calls[: capture.calls.index(writer)] if not call.in_retriever]
    relayed: list[Source] = []
    for call in reversed(earlier):  # Map-reduce, refine and translation steps.
        reply = folded(call.text)
        if len(reply) >= MIN_FRAGMENT and any(reply in prompt for prompt in readers):
            readers.append(_prompt_of(call))
            relayed[:0] = _find(candidates, readers[-1], question)[0]
    known = {id(source.document) for source in sources}
    sources += {id(s.document): s for s in relayed if id(s.document) not in known}.values()
    return sources, unclaimed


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
        case (Document() as document, float() | int()):  # From a search with scores.
            return _as_source(document)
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
    shown = [name for name in names if f"[{folded(name)}]" in label]
    return Passage(text, next(iter(shown + names), None), metadata.get("version"))


def _prompt_of(call: ModelCall) -> str:
    # Earlier answers are never evidence, and tool results are read apart.
    contents = (m.content for m in call.messages if not isinstance(m, AIMessage | ToolMessage))
    blocks = (block for content in contents for block in ([content] if isinstance(content, str) else content))
    return folded("\n".join(map(text_of_block, blocks)))


def _candidates(lists: Sequence[Sequence[Document]]) -> dict[str, list[Document]]:
    """By folded text, longest first, the documents of the latest list that had it, perhaps twice."""
    forms = {text: folded(text) for text in {d.page_content for documents in lists for d in documents}}
    found: dict[str, list[Document]] = {}
    for documents in lists:
        latest: dict[str, list[Document]] = {}
        for document in documents:
            latest.setdefault(forms[document.page_content], []).append(document)
        found |= latest
    return {form: found[form] for form in sorted(found, key=len, reverse=True) if form}


def _find(candidates: dict[str, list[Document]], prompt: str, question: str) -> tuple[list[Source], str]:
    """The candidates that a folded prompt shows, and what is left of it.

    Each stretch of the prompt is claimed once, so an extract is not counted again inside its original.
    """
    matches: list[_Match] = []
    missing: list[Document] = []
    for form, documents in candidates.items():
        for index, document in enumerate(documents):
            shown = form if form in prompt else folded(document.page_content.replace("\n", ""))
            if (start := prompt.find(shown)) < 0:
                missing += [document] if index == 0 else []
                break
            matches.append(_Match(start, start + len(shown), document.page_content, document))
            prompt = _claim(prompt, shown)
    asked = folded(question)
    rest = prompt.replace(asked, _CLAIMED * len(asked))
    for document in missing:
        if pieces := list(_fragments(document.page_content, rest)):
            forms = [folded(piece) for piece in pieces]
            start, end = rest.find(forms[0]), rest.find(forms[-1]) + len(forms[-1])
            matches.append(_Match(start, end, " ".join(pieces), document))
            for form in forms:
                prompt, rest = _claim(prompt, form), _claim(rest, form)
    return [_with_label(match, rest) for match in _in_order(matches, rest)], prompt


def _claim(prompt: str, text: str) -> str:
    return prompt.replace(text, _CLAIMED * len(text), 1)


def _fragments(text: str, prompt: str) -> Iterator[str]:
    """What is left in the prompt of a document that was cut short or edited on its way there."""
    after_match = False
    for found in _SENTENCE.finditer(text):
        # A short sentence, such as a heading, counts if the prompt also has what is before or after it.
        sentence, opening = found[0], text[found.start() : found.start() + MIN_FRAGMENT]
        if after_match:
            opening = sentence[:MIN_FRAGMENT]
        if (after_match or len(opening.strip()) >= MIN_FRAGMENT - 1) and folded(opening) in prompt:
            lengths = range(len(sentence) + 1)
            absent = bisect_left(lengths, True, key=lambda n: folded(sentence[:n]) not in prompt)
            after_match = absent > len(sentence)
            yield sentence[: absent - 1]
        else:
            after_match = False


def _in_order(matches: Sequence[_Match], prompt: str) -> list[_Match]:
    """By their place in the prompt, unless it numbers them `[1]` to `[n]` in another order."""
    matches = sorted(matches, key=lambda match: match.start)
    numbers = [int((_NUMBER.findall(_around(match, prompt)[0]) or [0])[-1]) for match in matches]
    if sorted(numbers) != list(range(1, len(matches) + 1)):
        return matches
    return [matches[numbers.index(number)] for number in sorted(numbers)]


def _around(match: _Match, prompt: str, reach: int = _LABEL_REACH) -> tuple[str, str]:
    """The prompt's own text before and after a passage."""
    before = prompt[max(0, match.start - reach) : match.start].rpartition(_CLAIMED)[2]
    return before, prompt[match.end : match.end + reach].partition(_CLAIMED)[0]


def _with_label(match: _Match, prompt: str) -> Source:
    """Add the metadata that the prompt shows beside the passage, such as its title or date."""
    shown = []
    for key, value in match.document.metadata.items():
        form = folded(str(value))
        if _is_shown(folded(str(key)), form, "\n".join(_around(match, prompt, _LABEL_REACH + len(form)))):
            shown.append(f"{key}: {value}\n")
    label = "\n".join(_around(match, prompt))
    return Source(_passage("".join(shown) + match.text, match.document, label), match.document)


def _is_shown(key: str, value: str, label: str) -> bool:
    if not value or value not in label:
        return False
    if len(value) > 7 or _FILE_OR_YEAR.fullmatch(value):
        return True
    # Any other short value, such as a page number, counts only next to its name.
    name = r"\b(?:page|pp?)" if key.startswith("page") else re.escape(key)
    return bool(re.search(rf"{name}\W{{1,4}}{re.escape(value)}\b", label))
