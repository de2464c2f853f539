"""The measurements of one claim that the fitted head weighs."""

import math
from itertools import pairwise

from clef_judge.local._conditions import widens
from clef_judge.local._conversation import Conversation
from clef_judge.local._details import Details
from clef_judge.local._figures import figures
from clef_judge.local._selection import Library
from clef_judge.local._study import Study, join
from clef_judge.local._words import NEGATIONS, coverage, stems, words


def measure(study: Study, library: Library, details: Details, conversation: Conversation) -> dict[str, float]:
    claim, reading, premise = study.claim, study.reading, join(study.premise)
    said = stems(claim.hypothesis)
    own, near = frozenset(said), frozenset(stems(premise))
    absent = {stem for stem in own if not library.holds(stem, study.sources)}
    novel = absent - conversation.user_stems
    run = longest = 0
    for stem in said:
        run = run + 1 if stem in novel else 0
        longest = max(longest, run)
    pairs = frozenset(map(" ".join, pairwise(words(claim.hypothesis))))
    copied = coverage(pairs, frozenset(map(" ".join, pairwise(words(premise)))))
    nearby = figures(premise)
    best = study.matches[0] if study.matches else None
    entailed = math.log((reading.entailment + 1e-4) / (1 - reading.entailment + 1e-4)) / 5
    negated = not NEGATIONS.isdisjoint(words(claim.hypothesis))
    return {
        "entailment": reading.entailment,
        "entailment_odds": entailed,
        "contradiction": reading.contradiction,
        # The model's doubt means more about a near copy than about a free paraphrase.
        "doubted_copy": (1 - reading.entailment) * copied,
        "contradicted_copy": reading.contradiction * copied,
        "doubted_short": (1 - reading.entailment) * min(1, 6 / max(1, len(said))),
        "copied_pairs": copied,
        "in_premise": coverage(own, near),
        "novel_share": len(novel) / max(1, len(own)),
        "novel_count": math.log1p(len(novel)),
        "novel_run": math.log1p(longest),
        "similarity": best.similarity if best else 0,
        "overlap": best.overlap if best else 0,
        "length": math.log1p(len(said)) / 2,
        "new_figure": bool(details.new_figures(study)),
        "moved_figure": any(f.exact and not any(map(f.equals, nearby)) for f in figures(claim.hypothesis)),
        "new_name": bool(details.new_names(study)),
        "new_negation": negated and NEGATIONS.isdisjoint(words(premise)),
        "widens": widens(claim.text, premise),
        "lead": claim.role == "lead",
        "item": claim.role == "item",
    }
