"""The measurements of a claim that the fitted head weighs. More did no better in cross-validation."""

import math
from itertools import pairwise

from clef_judge.local._alterations import (
    adds_a_cause,
    flips_a_negation,
    misplaces_a_name,
    swaps_a_name,
)
from clef_judge.local._claims import is_plain_statement
from clef_judge.local._legible import join
from clef_judge.local._study import Study
from clef_judge.local._wording import ABOUT_THE_TEXT, Wording, substance
from clef_judge.local._words import stems

_SHORT = 4
"""In content words."""


def measure(study: Study, wording: Wording) -> dict[str, float]:
    claim, reading, premise = study.claim, study.reading, join(study.premise)
    own, said = frozenset(stems(claim.hypothesis)), substance(claim.hypothesis)
    novel = wording.novel(said, study.sources)
    apart = [not wording.are_near(*pair, study.sources) for pair in pairwise(said)]
    framing = (claim.role == "lead" or not own.isdisjoint(ABOUT_THE_TEXT)) and len(novel) <= 1
    flipped = flips_a_negation(claim.hypothesis, premise, study.closest)
    misplaced = misplaces_a_name(claim.text, study.sources, wording)
    shortness = min(1, _SHORT / max(1, len(own))) ** 2
    doubt, contradiction = 1 - reading.entailment, reading.contradiction
    return {
        "entailment": math.log((reading.entailment + 1e-4) / (doubt + 1e-4)) / 5,
        "novel_words": math.log1p(len(novel)),
        "novel_share": len(novel) / (len(set(said)) + 1),
        "scattered_share": sum(apart) / (len(apart) + 1),
        "lead_in": claim.role == "lead",
        # The model often objects to a faithful instruction or a long paraphrase. Its objection counts
        # for more where the claim is short, or where code can point to what was changed.
        "doubted_statement": doubt * is_plain_statement(claim),
        "doubted_short": doubt * shortness * (not framing),
        "contradicted_short": contradiction * shortness,
        "contradicted_rewording": contradiction * (not framing and (flipped or any(apart))),
        "contradicted_negation": contradiction * flipped,
        "contradicted_name": contradiction * (misplaced or swaps_a_name(claim.text, study.closest)),
        "doubted_name": doubt * misplaced,
        "doubted_cause": doubt * adds_a_cause(claim.hypothesis, premise),
    }
