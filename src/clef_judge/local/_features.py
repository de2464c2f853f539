"""The measurements of a claim that the fitted head weighs. More did no better in cross-validation."""

import math
from itertools import pairwise

from clef_judge.local._claims import is_plain_statement
from clef_judge.local._conversation import Conversation
from clef_judge.local._details import Details
from clef_judge.local._figures import figures
from clef_judge.local._selection import Library
from clef_judge.local._study import Study, join
from clef_judge.local._words import coverage, stems, words

# Words with which an answer speaks of itself. They add no fact, though the evidence lacks them.
_ABOUT_THE_TEXT = frozenset(stems("passage answer question summary step following follow mentioned listed"))
_SHORT = 4
"""In content words."""


def measure(study: Study, library: Library, details: Details, conversation: Conversation) -> dict[str, float]:
    claim, reading, premise = study.claim, study.reading, join(study.premise)
    own = frozenset(stems(claim.hypothesis))
    novel = {
        s for s in own - conversation.user_stems - _ABOUT_THE_TEXT if not library.holds(s, study.sources)
    }
    copied = coverage(frozenset(pairwise(words(claim.hypothesis))), frozenset(pairwise(words(premise))))
    nearby = figures(premise)
    said = [
        figure for figure in figures(claim.hypothesis) if figure.exact and not details.is_the_users(figure)
    ]
    shortness = min(1, _SHORT / max(1, len(own))) ** 2
    introduces = claim.role == "lead" or not own.isdisjoint(_ABOUT_THE_TEXT)
    return {
        "entailment": math.log((reading.entailment + 1e-4) / (1 - reading.entailment + 1e-4)) / 5,
        # The model is surer about a near copy or a short claim than about a long, free paraphrase.
        "contradicted_copy": reading.contradiction * copied,
        "doubted_short": (1 - reading.entailment) * shortness,
        "doubted_statement": (1 - reading.entailment) * is_plain_statement(claim),
        "contradicted_short": reading.contradiction * shortness,
        "novel_words": math.log1p(len(novel)),
        "moved_figure": any(not any(f.equals(n) or f.converts(n) for n in nearby) for f in said),
        "new_name": bool(details.new_names(study)),
        "framing": introduces and len(novel) <= 1 and reading.contradiction < 0.5,
    }
