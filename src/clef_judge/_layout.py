"""Find where the sentences, list items, table rows and code fences of a draft begin."""

import re
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import sentencex

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LINES = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")
# Parsing costs more than the rest of a run, so it is kept for what a line alone does not show.
_NEEDS_PARSER = ("|", "```", "~~~", "# ", "#\t", "--", "==")
LIST_SYNTAX = re.compile(r"(?:[ \t>]*+(?:[-+*•]|[0-9]{1,9}[.)]|#{1,6})[ \t]++)*+[ \t>]*+")
# Markdown's list markers, and those that writers use besides: a), (iv), 1、 and emoji.
_ITEM = re.compile(
    r"[ \t>]*+(?:(?P<ordered>(?:[0-9]{1,9}[.)]|[a-z]\)|\([a-z0-9]{1,3}\))[ \t]|[0-9]{1,3}、)"
    r"|[-+*][ \t]|[•・\u25a0-\u27bf\U0001f300-\U0001faff])"
)
_BOLD_LINE = re.compile(r"\*\*[^*\n]++\*\*")
_BOLD_RANK = 7
_WRAP_WIDTH = 60
# What trails a full stop: the end of emphasis, blanks, and a second stop after a blanked marker.
_TRAIL = re.compile(r"(?:(?<!\s)[*_]{1,3}(?!\w))?\s*+(?:[.。]\s*+)?")
# Stops that sentencex takes for an end: "5 p.m. Monday", "2 tsp. of oil".
_ABBREVIATION = re.compile(
    r"(?<=\b[ap]\.m\. )|(?<=\b[a-z]{2}\. )[a-z]|(?<=\b[a-z]{3}\. )[a-z]|(?<=\b[a-z]{4}\. )of "
)
# sentencex is quadratic in unclosed quotation marks, so it is shown this many characters at a time.
_WINDOW = 2000


class Piece(NamedTuple):
    """Runs to the start of the next piece, so nothing is left out."""

    start: int
    kind: str
    """`sentence`, `item`, `ordered`, `row`, `code`, `header` (of a table) or `heading`."""
    depth: int = 0
    """A heading's rank, or the indentation of the piece's line."""
    leads: bool = False
    """Whether it ends in a colon."""
    after_gap: bool = False
    """Whether a blank line comes before it."""


class Layout:
    """The Markdown blocks of a text."""

    def __init__(self, text: str) -> None:
        self._lines = _LINES.findall(text)
        self._offsets = [0, *accumulate(map(len, self._lines))]
        needs_parser = any(sign in text for sign in _NEEDS_PARSER)
        self._leaves = _parse(text) if needs_parser else [("sentence", 0, 0, len(self._lines))]

    @property
    def code(self) -> list[range]:
        at = self._offsets
        return [range(at[first], at[last]) for kind, _, first, last in self._leaves if kind == "code"]

    def pieces(self, prose: str) -> list[Piece]:
        """`prose` is the text with its citation markers blanked, so that each stays with what it follows."""
        lines, at = self._lines, self._offsets
        pieces: list[Piece] = []
        for kind, rank, first, last in self._leaves:
            if kind != "sentence":
                pieces.append(Piece(at[first], kind, rank or _indent(lines[first])))
                continue
            # Writers use a line break as a break, so a line is cut alone unless it only wraps a sentence.
            for line in range(first, last):
                if line + 1 == last or not _wraps(lines[line], lines[line + 1]):
                    after_gap = first > 0 and not lines[first - 1].strip()
                    pieces += _cut_line(
                        prose[at[first] : at[line + 1]], at[first], _indent(lines[first]), after_gap
                    )
                    first = line + 1
        return pieces


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Block rules only. Indented code is off because writers indent lists freely.
    rules = ["table", "fence", "blockquote", "hr", "list", "heading", "lheading"]
    return MarkdownIt("zero").enable(rules).disable(["inline", "text_join"])


def _parse(text: str) -> list[tuple[str, int, int, int]]:
    """The kind, heading rank and line range of each leaf block."""
    leaves = []
    tokens = _parser().parse(text)
    for index, token in enumerate(tokens):
        match token.type:
            case "fence":
                kind = "code"
            case "heading_open":
                kind = "heading"
            case "tr_open":
                kind = "header" if tokens[index - 1].type == "thead_open" else "row"
            case "paragraph_open":
                kind = "sentence"
            case _:
                continue
        if token.map:
            leaves.append((kind, int(token.tag[1]) if kind == "heading" else 0, token.map[0], token.map[1]))
    return leaves


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def _wraps(line: str, following: str) -> bool:
    ending, opening = line.rstrip()[-1:], following.lstrip()[:1]
    if not (ending.isalnum() or ending == ",") or _ITEM.match(following):
        return False
    is_full = ending == "," or len(line) > _WRAP_WIDTH
    return opening.islower() or (is_full and opening.isalnum() and not line.isupper())


def _cut_line(line: str, offset: int, indent: int, after_gap: bool) -> list[Piece]:
    content = line.strip()
    if not content:
        return []
    if not indent and _BOLD_LINE.fullmatch(content):
        return [Piece(offset, "heading", _BOLD_RANK)]
    leads = content.rstrip("*_").endswith((":", "："))
    if item := _ITEM.match(line):
        return [Piece(offset, "ordered" if item["ordered"] else "item", indent, leads, after_gap)]
    starts = _sentence_starts(line.rstrip())
    return [
        Piece(offset + start, "sentence", indent, leads and start == starts[-1], after_gap and not start)
        for start in starts
    ]


def _sentence_starts(line: str) -> list[int]:
    starts, at = [0], 0
    while True:
        lengths = [len(sentence) for sentence in sentencex.segment("en", line[at : at + _WINDOW])]
        for end in accumulate(lengths[:-1]):
            trail = _TRAIL.match(line, at + end)
            if trail and at + end > starts[-1] and _starts_a_sentence(line, trail.end()):
                starts.append(trail.end())
        if at + _WINDOW >= len(line):
            return starts
        at = max(starts[-1], at + _WINDOW // 2)


def _starts_a_sentence(line: str, at: int) -> bool:
    return at < len(line) and not _ABBREVIATION.match(line, at)
