"""Blocks: the spans of a draft that get a verdict each."""

import heapq
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from clef_judge._evidence import Passage
from clef_judge._layout import LIST_SYNTAX, Piece, find_pieces
from clef_judge._markers import Marker, find_markers

_WORD = re.compile(r"[^\W_]")
_INTRODUCES = ("heading", "header", "lead_in")
_CLOSING = " \t.,;!?。，"


@dataclass(frozen=True, slots=True)
class Block:
    """`text` is exactly `draft[start:end]`. Together, a draft's blocks hold all that is not blank in it."""

    text: str
    start: int
    end: int
    claim: str
    """`text` without its citation markers and list syntax."""
    sources: tuple[int, ...] = ()
    """Positions of the cited passages, from 0. Empty means the whole pack."""
    context: str = ""
    """The heading, lead-in or table header that the block stands under, when an earlier block holds it."""
    lead: int = 0
    """How many characters of `text` are a heading, lead-in or table header."""


def cut(text: str, passages: Sequence[Passage]) -> tuple[Block, ...]:
    """Cut prose into blocks of about one sentence, list item, table row or code fence."""
    pieces = find_pieces(text) or [Piece(0, "sentence")]
    starts = [0, *(piece.start for piece in pieces[1:]), len(text)]
    code = [range(starts[i], starts[i + 1]) for i, piece in enumerate(pieces) if piece.kind == "code"]
    markers = find_markers(text, passages, code)
    marker_starts = [marker.start for marker in markers]
    _keep_markers_with_their_sentence(text, starts, markers, marker_starts)

    # Each span is [start, where its introduction ends, end, context].
    spans: list[tuple[int, int, int, str]] = []
    opened: int | None = None
    context, context_is_heading = "", False
    for piece, start, end in zip(pieces, starts, starts[1:], strict=False):
        inside = markers[bisect_left(marker_starts, start) : bisect_left(marker_starts, end)]
        if not _WORD.search(_claim(text, start, end, inside)):
            if opened is None and spans:
                spans[-1] = (*spans[-1][:2], end, spans[-1][3])
            elif opened is None:
                opened = start
        elif piece.kind in _INTRODUCES:
            opened = start if opened is None else opened
            context, context_is_heading = _claim(text, start, end, inside), piece.kind == "heading"
        elif opened is not None:
            spans.append((opened, start, end, ""))
            opened = None
        else:
            if piece.kind == "sentence" and not context_is_heading:
                context = ""
            spans.append((start, start, end, context))
    if opened is not None:
        spans.append((opened, opened, len(text), ""))

    blocks = []
    for start, body, end, context in spans:
        inside = markers[bisect_left(marker_starts, start) : bisect_left(marker_starts, end)]
        if block := make_block(text, start, end, inside, context, body):
            blocks.append(block)
    return tuple(blocks)


def make_block(
    text: str, start: int, end: int, markers: Sequence[Marker], context: str = "", body: int = 0
) -> Block | None:
    """The block for `text[start:end]` without its outer blanks, or `None` if that is all it has."""
    span = text[start:end]
    content = span.strip()
    if not content:
        return None
    first = start + len(span) - len(span.lstrip())
    sources = tuple(sorted({source for marker in markers for source in marker.sources}))
    claim = _claim(text, start, end, markers)
    return Block(content, first, first + len(content), claim, sources, context, max(0, body - first))


def has_content(blocks: Sequence[Block]) -> bool:
    return any(_WORD.search(block.claim) for block in blocks)


def _keep_markers_with_their_sentence(
    text: str, starts: list[int], markers: Sequence[Marker], marker_starts: Sequence[int]
) -> None:
    """Move a cut past the markers that follow a full stop ("It opened. [1] Then") or that it would split."""
    for index in range(1, len(starts) - 1):
        at = starts[index] = max(starts[index], starts[index - 1])
        following = bisect_left(marker_starts, at)
        if following and markers[following - 1].end > at:
            at = markers[following - 1].end
        elif text[at - 1] in "\r\n":
            continue
        while following < len(markers) and markers[following].start - at < 4:
            if text[at : markers[following].start].strip(_CLOSING):
                break
            at = markers[following].end
            following += 1
        if at != starts[index]:
            starts[index] = at + (text[at : at + 1] in (".", "。"))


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
