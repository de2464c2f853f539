"""Finds steps that a draft puts in another order than its evidence. Each is true when read alone."""

import re

from clef_judge._blocks import Block
from clef_judge.local._study import Study

_FOLLOWS = re.compile(r"\W{0,4}(?:then|next|after that|afterwards|finally|lastly)\b", re.IGNORECASE)


def is_out_of_order(previous: Study, found: Study, block: Block) -> bool:
    """Whether a step that opens with "then" comes before the previous one in each passage with both."""
    if not _FOLLOWS.match(block.claim) or previous.claim.block != found.claim.block - 1:
        return False
    earlier, later = (
        [match.sentence for match in study.matches if match.is_restated] for study in (previous, found)
    )
    gaps = [
        then.position - first.position
        for first in earlier
        for then in later
        if first.source == then.source >= 0
    ]
    return bool(gaps) and max(gaps) < 0
