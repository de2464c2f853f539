"""Find citation markers in prose."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from clef_judge._evidence import Passage

# Code comes first in the alternation so that brackets inside it are passed over.
_BRACKETS = re.compile(r"``[^`\n]++``|`[^`\n]++`|\[([^\[\]\n]{1,300}+)\]|【([^【】\n]{1,300}+)】")
_POSITION = re.compile(r"(?:source ?)?([1-9][0-9]{0,2})", re.IGNORECASE)
_SEPARATOR = re.compile(r"[,，、]")
_WORD_BEFORE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_'’(]*+(?<![('’])\Z")
_WRAPPINGS = [("[", "]"), ("**", "**"), ("*", "*"), ("(", ")"), ("<sup>", "</sup>")]
_CODE_AFTER = re.compile(r"\.[a-z_]| ?=")
_LINK_TARGET = re.compile(r"\]?\([^\s()]*+(?:\)|\(| [\"'])")


class Marker(NamedTuple):
    start: int
    end: int
    sources: tuple[int, ...]
    """Positions in the pack, from 0. One past the pack's end is a citation that does not exist."""


def positions_by_id(passages: Sequence[Passage]) -> dict[str, tuple[int, ...]]:
    found: dict[str, tuple[int, ...]] = {}
    for position, passage in enumerate(passages):
        if passage.id:
            found[passage.id] = (*found.get(passage.id, ()), position)
    return found


def resolve(name: str, ids: dict[str, tuple[int, ...]], count: int) -> tuple[int, ...]:
    """The passages that `name` cites, or none if it is not a citation."""
    numbered = _POSITION.fullmatch(name)
    if numbered and (int(numbered[1]) <= count or name not in ids):
        return (int(numbered[1]) - 1,)
    return ids.get(name, ())


def find_markers(text: str, passages: Sequence[Passage], code: Sequence[range] = ()) -> list[Marker]:
    """Every citation in `text`, in order, outside the sorted ranges of `code`."""
    if "[" not in text and "【" not in text:
        return []
    ids = positions_by_id(passages)
    markers: list[Marker] = []
    fences = list(reversed(code))
    plain_end = -1
    for match in _BRACKETS.finditer(text):
        start, end = match.span()
        while fences and fences[-1].stop <= start:
            fences.pop()
        if match.lastindex is None or (fences and start in fences[-1]):
            continue
        inner = match[match.lastindex].strip()
        cited = [resolve(inner, ids, len(passages))]
        if not cited[0]:
            cited = [resolve(name.strip(), ids, len(passages)) for name in _SEPARATOR.split(inner)]
        # Straight after other brackets it is a reference link or a second subscript: [text][1], m[0][1].
        if all(cited) and (match[2] or not (start == plain_end or _is_code_or_link(text, start, end))):
            floor = markers[-1].end if markers else 0
            sources = tuple(source for group in cited for source in group)
            markers.append(Marker(*_with_wrapping(text, start, end, floor), sources))
        elif not (inner[:1].isdigit() and text[start - 1 : start].isspace()):  # As in "[1, p. 4][2]".
            plain_end = end
    return markers


def blanked(text: str, markers: Sequence[Marker]) -> str:
    """`text` with spaces in place of its markers."""
    parts, at = [], 0
    for start, end, _ in markers:
        parts += [text[at:start], " " * (end - start)]
        at = end
    return "".join([*parts, text[at:]])


def _with_wrapping(text: str, start: int, end: int, floor: int) -> tuple[int, int]:
    for before, after in _WRAPPINGS:
        if text.endswith(before, floor, start) and text.startswith(after, end):
            start, end = start - len(before), end + len(after)
    return start, end


def _is_code_or_link(text: str, start: int, end: int) -> bool:
    if _LINK_TARGET.match(text, end, end + 2000):
        return True
    # Writers attach citations to words ("in 1932[1]."), so only a name that looks like code is a subscript.
    word = _WORD_BEFORE.search(text, max(0, start - 24), start)
    if word is None or word[0][0].isdigit():
        return False
    is_variable = (len(word[0]) == 1 and word[0].islower()) or "_" in word[0] or "(" in word[0]
    return is_variable or _CODE_AFTER.match(text, end) is not None
