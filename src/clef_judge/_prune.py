"""The repair that needs no LLM: delete the blocks that failed."""

from clef_judge._draft import Draft
from clef_judge._verdict import Verdict


def prune(draft: Draft, verdict: Verdict) -> str | None:
    """The draft without its failed blocks, or `None` if that would change nothing or leave nothing."""
    failed = sorted({(c.start, c.end) for c in verdict.failures if c.start is not None and c.end is not None})
    # A check may span several blocks that were merged for the judge.
    keep = []
    for block in draft.blocks:
        while failed and failed[0][1] <= block.start:
            del failed[0]
        keep.append(not failed or block.start < failed[0][0])
    if all(keep) or not any(keep):
        return None

    parts: list[str] = []
    gaps: list[str] = []
    text, lead, position = draft.text, "", 0
    for block, kept in zip(draft.blocks, keep, strict=True):
        gaps.append(text[position : block.start])
        position = block.end
        if block.lead or not block.context:
            lead = ""
        if not kept:
            lead = lead or block.text[: block.lead]
            continue
        # The widest break among those around the deleted blocks, and the lead-in that this block still needs.
        gap = max(reversed(gaps), key=lambda between: between.count("\n"))
        parts += [gap if parts else "", lead, block.text]
        gaps, lead = [], ""
    return "".join(parts)
