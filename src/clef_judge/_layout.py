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
# sentencex is quadratic in unclosed quotation marks, so it is shown this many characters at a time.
_WINDOW = 2000
LIST_SYNTAX = re.compile(r"(?:[ \t>]*+(?:[-+*•]|[0-9]{1,9}[.)]|#{1,6})[ \t]++)*+[ \t>]*+")
_BOLD_LINE = re.compile(r"\*\*[^*\n]++\*\*")


class Piece(NamedTuple):
    start: int
    kind: str
    """`sentence`, `item`, `row`, `code`, or one that introduces others: `heading`, `header`, `lead_in`."""


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Block rules only. Indented code is off because writers indent lists freely.
    rules = ["table", "fence", "blockquote", "hr", "list", "heading", "lheading"]
    return MarkdownIt("zero").enable(rules).disable(["inline", "text_join"])


def find_pieces(text: str) -> list[Piece]:
    """Where each piece of `text` starts. A piece runs to the start of the next, so nothing is left out."""
    lines = _LINES.findall(text)
    offsets = [0, *accumulate(map(len, lines))]
    pieces: list[Piece] = []
    for kind, first, last in _leaves(text, len(lines)):
        if kind in ("code", "heading", "header", "row"):
            pieces.append(Piece(offsets[first], kind))
            continue
        # Writers use a line break as a break: each line is cut on its own unless it only wraps a sentence.
        start = offsets[first]
        for line in range(first, last):
            if line + 1 == last or not _wraps(lines[line], lines[line + 1]):
                pieces += _cut_line(text[start : offsets[line + 1]], start, kind)
                start, kind = offsets[line + 1], "sentence"
    return pieces


def _leaves(text: str, line_count: int) -> list[tuple[str, int, int]]:
    """The kind and line range of each Markdown leaf block."""
    if not any(sign in text for sign in _NEEDS_PARSER):
        return [("sentence", 0, line_count)]
    leaves = []
    tokens = _parser().parse(text)
    for index, token in enumerate(tokens):
        before = tokens[index - 1].type
        match token.type:
            case "fence":
                kind = "code"
            case "heading_open":
                kind = "heading"
            case "tr_open":
                kind = "header" if before == "thead_open" else "row"
            case "paragraph_open":
                kind = "item" if before == "list_item_open" else "sentence"
            case _:
                continue
        if token.map:
            leaves.append((kind, token.map[0], token.map[1]))
    return leaves


def _wraps(line: str, following: str) -> bool:
    ending = line.rstrip()[-1:]
    return (ending.isalnum() or ending == ",") and following.lstrip()[:1].islower()


def _cut_line(line: str, offset: int, kind: str) -> list[Piece]:
    content = line.strip()
    if not content:
        return []
    if _BOLD_LINE.fullmatch(content):
        return [Piece(offset, "heading")]
    syntax = LIST_SYNTAX.match(line)
    body = syntax.end() if syntax else 0
    if kind == "item" or line[:body].strip(" \t>"):
        pieces = [Piece(offset, "item")]
    else:
        pieces = [Piece(offset + start, "sentence") for start in _sentence_starts(line.rstrip())]
    if content.rstrip("*_").endswith((":", "：")):
        pieces[-1] = Piece(pieces[-1].start, "lead_in")
    return pieces


def _sentence_starts(line: str) -> list[int]:
    starts, at = [0], 0
    while True:
        lengths = [len(sentence) for sentence in sentencex.segment("en", line[at : at + _WINDOW])]
        starts += [at + end for end in accumulate(lengths[:-1])]
        if at + _WINDOW >= len(line):
            return starts
        at = max(starts[-1], at + _WINDOW // 2)
