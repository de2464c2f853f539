"""Tell the text that an LLM wrote during a call from the text that was found."""

import re
from collections.abc import Sequence

from llama_index.core.schema import MetadataMode, NodeWithScore

from llama_index_clef._capture import Capture, ModelCall
from llama_index_clef._prompt_text import PromptText, unescaped

# A Chinese, Japanese or Korean character counts as a word.
_WORD = re.compile(r"[^\W\u2e80-\ud7af]+|\w")
# Fewer words in a row are taken for chance.
_RUN = 4
# A query records how data was fetched, and answers nothing.
_SQL = re.compile(r"\W*(?:sql\s+)?(?:WITH\b.+?)?SELECT\s.+?\sFROM\s", re.DOTALL)


def is_generated(text: str, calls: Sequence[ModelCall]) -> bool:
    """Whether `text` is mostly an LLM's reply, and not a source that the LLM was shown and copied."""
    for index, call in enumerate(calls):
        reply = call.output.strip()
        if reply and reply in text and 2 * len(reply) >= len(text):
            return not PromptText([earlier.shown for earlier in calls[: index + 1]]).holds(text)
    return False


def retrieved_nodes(capture: Capture) -> list[NodeWithScore]:
    """The nodes that a retriever found, and did not have an LLM write."""
    genuine: list[NodeWithScore] = []
    for span, nodes, retrieved in capture.found:
        if retrieved:
            own_calls = [call for call in capture.calls if span in capture.ancestors(call.span)]
            genuine += [node for node in nodes if not is_generated(node.get_content(), own_calls)]
    return genuine


def without_generated(text: str, capture: Capture) -> str | None:
    """`text` without the words that an LLM wrote, or `None` if it has none of them.

    Runs of words are compared, since a reply is often parsed, cut or put in a field before it is passed on.
    """
    if not capture.calls:
        return None
    text = unescaped(text)
    spans = [word.span() for word in _WORD.finditer(text)]
    words = _words(text)
    known = [_words(node.node.get_content(MetadataMode.LLM)) for node in retrieved_nodes(capture)]
    written: set[int] = set()
    for call in capture.calls:
        known.append(_words(unescaped(call.shown)))
        if _SQL.match(call.output):
            continue
        reply = _words(unescaped(call.output))
        size = min(len(reply), _RUN) if 2 * len(reply) >= len(words) > 0 else _RUN
        own = set(_runs(reply, size)).difference(*(_runs(source, size) for source in known))
        for start, run in enumerate(_runs(words, size)):
            if run in own:
                written.update(range(start, start + size))
    if not written:
        return None
    edges = [0, *(edge for index in sorted(written) for edge in spans[index]), len(text)]
    between = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return " … ".join(part.strip() for part in between if _WORD.search(part))


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def _runs(words: list[str], size: int) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + size]) for start in range(len(words) - size + 1)]
