"""The repair that needs no LLM: delete the blocks that failed."""

import re
from collections.abc import Sequence
from itertools import pairwise

from clef_judge._blocks import Block
from clef_judge._draft import CitedAnswer, CitedBlock, Draft, DraftLike
from clef_judge._verdict import Verdict

_UNFINISHED = re.compile(r"\b(?:and|or|but|unless)\Z")
_BREAKS = re.compile(r"(?:\r?\n[ \t]*+)++")


def prune(draft: Draft, verdict: Verdict) -> DraftLike | None:
    """The draft without its failed blocks, or `None` if that changes nothing or leaves no whole answer."""
    keep = _survivors(draft.blocks, verdict)
    if all(keep) or not any(keep):
        return None
    for block, (kept, next_kept) in zip(draft.blocks, pairwise(keep), strict=False):
        if kept and not next_kept and _UNFINISHED.search(block.claim[-8:]):
            return None  # One of several conditions would read as the only one.
    blocks = [block for block, kept in zip(draft.blocks, keep, strict=True) if kept]
    if draft.structured is not None:
        return CitedAnswer(blocks=[CitedBlock(text=block.text) for block in blocks])

    # A block keeps the headings and lead-ins that it stands under, though a deleted block held them.
    text, parts, at = draft.text, [], 0
    for block in blocks:
        for start, end in [
            *(span for span in block.under if span[0] < block.start),
            (block.start, block.end),
        ]:
            if start >= at:
                parts += [_gap(text[at:start]) if at else "", text[start:end]]
                at = end
    return "".join(parts)


def _survivors(blocks: Sequence[Block], verdict: Verdict) -> list[bool]:
    # A check may span several blocks that were merged for the judge.
    spans = {(c.start, c.end) for c in verdict.failures if c.start is not None and c.end is not None}
    failed, deleted_ends, keep = sorted(spans, reverse=True), set(), []
    for block in blocks:
        while failed and failed[-1][1] <= block.start:
            failed.pop()
        # What is nested in a deleted item goes with it, or it would seem to belong to the item before.
        is_orphan = any(end in deleted_ends for _, end in block.under)
        keep.append(not is_orphan and (not failed or block.start < failed[-1][0]))
        if not keep[-1]:
            deleted_ends.add(block.end)
    return keep


def _gap(between: str) -> str:
    """The widest break before or after the deleted text, with the indentation of what follows it."""
    before, after = between[: len(between) - len(between.lstrip())], between[len(between.rstrip()) :]
    if "\n" not in after:
        return max([after, *_BREAKS.findall(between)], key=lambda gap: gap.count("\n"))
    widest = max(after, before, key=lambda gap: gap.count("\n"))
    return widest.rstrip(" \t") + after.rpartition("\n")[2]
