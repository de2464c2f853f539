"""Work out what each piece of a draft stands under: headings, lead-ins, table headers and parent items."""

from collections.abc import Sequence

from clef_judge._layout import Piece

_ITEMS = ("item", "ordered")
# Deeper than any real outline. It keeps the work linear.
_MAX_DEPTH = 20


def ancestors(pieces: Sequence[Piece]) -> list[tuple[int, ...]]:
    """For each piece, the indexes of those that it stands under, outermost first."""
    found: list[tuple[int, ...]] = []
    under: tuple[int, ...] = ()
    for index, piece in enumerate(pieces):
        while under and not _holds(pieces[under[-1]], piece, is_next=under[-1] == index - 1):
            under = under[:-1]
        found.append(under)
        if (piece.leads or piece.kind in ("heading", "header", *_ITEMS)) and len(under) < _MAX_DEPTH:
            under = (*under, index)
    return found


def _holds(parent: Piece, piece: Piece, *, is_next: bool) -> bool:
    if piece.kind == "heading":
        return parent.kind == "heading" and parent.depth < piece.depth
    if parent.kind in ("heading", "header"):
        return parent.kind == "heading" or piece.kind == "row"
    if piece.depth != parent.depth or not parent.leads:
        return piece.depth > parent.depth
    # Writers often leave what follows a colon unindented.
    if piece.kind in _ITEMS:
        return parent.kind != piece.kind and parent.kind != "item"
    return is_next or piece.kind != "sentence" or not (piece.after_gap or piece.leads)
