"""Blocks: the spans of a draft that get a verdict each."""

import heapq
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from clef_judge._evidence import Passage
from clef_judge._layout import LIST_SYNTAX, Layout, Piece
from clef_judge._markers import Marker, blanked, find_markers
from clef_judge._outline import ancestors

_WORD = re.compile(r"[^\W_]")
_LABEL_WORDS = 8


@dataclass(frozen=True, slots=True)
class Block:
    """`text` is exactly `draft[start:end]`. Together, a draft's blocks hold all that is not blank in it."""

    text: str
    start: int
    end: int
    claim: str
    """`text` without its citation markers and list syntax."""
    sources: tuple[int, ...] = ()
    """Positions, from 0, of the passages that it or else its lead-in cites. Empty means the whole pack."""
    context: str = ""
    """The heading, lead-in or table header that the block stands under, when an earlier block holds it."""
    lead: int = 0
    """How many characters of `text` are a heading, lead-in or table header."""
    under: tuple[tuple[int, int], ...] = ()
    """The spans of the introductions and parent items that it stands under, outermost first."""


def cut(text: str, passages: Sequence[Passage]) -> tuple[Block, ...]:
    """Cut prose into blocks of about one sentence, list item, table row or code fence."""
    layout = Layout(text)
    markers = find_markers(text, passages, layout.code)
    marker_starts = [marker.start for marker in markers]

    def markers_in(start: int, end: int) -> list[Marker]:
        return markers[bisect_left(marker_starts, start) : bisect_left(marker_starts, end)] if markers else []

    # A piece without a word, such as a rule or a lone marker, joins the one before it.
    prose = blanked(text, markers)
    pieces = layout.pieces(prose)
    ends = [*(piece.start for piece in pieces[1:]), len(text)]
    pieces = [piece for piece, end in zip(pieces, ends, strict=False) if _has_word(prose[piece.start : end])]
    pieces = pieces or [Piece(0, "sentence")]
    spans = list(pairwise([0, *(piece.start for piece in pieces[1:]), len(text)]))
    outline = ancestors(pieces)
    trimmed = {n: _trimmed(text, *spans[n]) for n in {under[-1] for under in outline if under}}

    blocks: list[Block] = []
    introductions: dict[int, Block] = {}
    first = 0
    for index, (start, end) in enumerate(spans):
        has_child = index + 1 < len(pieces) and outline[index + 1][-1:] == (index,)
        is_label = has_child and pieces[index].kind in ("item", "ordered") and _is_label(prose[start:end])
        introduces = pieces[index].leads or pieces[index].kind in ("heading", "header") or is_label
        if introduces and index + 1 < len(pieces):
            introductions[index] = make_block(text, start, end, markers_in(start, end))
            continue
        block = make_block(text, spans[first][0], end, markers_in(spans[first][0], end))
        if outline[index] or first < index:
            above = [n for n in reversed(outline[index]) if n in introductions and n < first]
            cited = (introductions[n].sources for n in above if introductions[n].sources)
            # A whole sentence reads well enough without its lead-in.
            needed = (n for n in above if pieces[index].kind != "sentence" or pieces[n].kind == "heading")
            block = replace(
                block,
                sources=block.sources or next(cited, ()),
                context=next((introductions[n].claim for n in needed), ""),
                lead=max(0, start - block.start),
                under=tuple(trimmed[n] for n in outline[index]),
            )
        blocks.append(block)
        first = index + 1
    return tuple(block for block in blocks if block.text)


def make_block(text: str, start: int, end: int, markers: Sequence[Marker]) -> Block:
    """The block for `text[start:end]` without its outer blanks."""
    first, last = _trimmed(text, start, end)
    sources = tuple(sorted({source for marker in markers for source in marker.sources})) if markers else ()
    return Block(text[first:last], first, last, _claim(text, start, end, markers), sources)


def has_content(blocks: Sequence[Block]) -> bool:
    return any(_WORD.search(block.claim) for block in blocks)


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    span = text[start:end].lstrip()
    return end - len(span), end - len(span) + len(span.rstrip())


def _has_word(span: str) -> bool:
    syntax = LIST_SYNTAX.match(span)
    return _WORD.search(span, syntax.end() if syntax else 0) is not None


def _is_label(item: str) -> bool:
    """Whether a list item only names the items nested in it."""
    return len(item.split()) <= _LABEL_WORDS and not item.rstrip().rstrip("*_").endswith((".", "!", "。"))


def _claim(text: str, start: int, end: int, markers: Sequence[Marker]) -> str:
    parts = []
    for marker in markers:
        parts.append(text[start : marker.start].rstrip(" "))
        start = marker.end
    bare = "".join([*parts, text[start:end]]).strip()
    lines = (line[syntax.end() :] for line in bare.splitlines() if (syntax := LIST_SYNTAX.match(line)))
    return "\n".join(filter(None, lines))


def merge(text: str, blocks: Sequence[Block], count: int) -> tuple[Block, ...]:
    """Join neighbours until `count` blocks are left: first those citing the same passages, shortest first."""
    if len(blocks) <= count:
        return tuple(blocks)
    ends = list(range(len(blocks)))  # For the first block of each run, the index of the run's last block.
    firsts = list(ends)  # And the reverse.

    def cost(boundary: int) -> tuple[bool, int, int]:
        differ = blocks[boundary - 1].sources != blocks[boundary].sources
        return differ, blocks[ends[boundary]].end - blocks[firsts[boundary - 1]].start, boundary

    queue = sorted(cost(boundary) for boundary in range(1, len(blocks)))
    while len(queue) >= count:
        stale = heapq.heappop(queue)
        boundary = stale[2]
        if (current := cost(boundary)) != stale:
            heapq.heappush(queue, current)
            continue
        first, last = firsts[boundary - 1], ends[boundary]
        ends[first], firsts[last] = last, first
    firsts_left = [0, *sorted(entry[2] for entry in queue)]
    return tuple(_join(text, blocks[first : ends[first] + 1]) for first in firsts_left)


def _join(text: str, run: Sequence[Block]) -> Block:
    cited = {source for block in run for source in block.sources}
    return replace(
        run[0],
        text=text[run[0].start : run[-1].end],
        end=run[-1].end,
        claim="\n".join(block.claim for block in run),
        sources=tuple(sorted(cited)) if all(block.sources for block in run) else (),
    )
