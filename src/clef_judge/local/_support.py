"""How well one claim is supported: the fitted head's estimate, overruled by the checks in code."""

from collections.abc import Sequence

from clef_judge.local._claims import Claim
from clef_judge.local._conditions import dropped_condition
from clef_judge.local._conversation import Conversation
from clef_judge.local._details import Details
from clef_judge.local._features import measure
from clef_judge.local._figures import figures
from clef_judge.local._head import Head
from clef_judge.local._selection import Library
from clef_judge.local._study import Study
from clef_judge.local._words import stems

_OVERRULED = 0.15
"""The most support that a claim keeps when a check in code finds fault with it."""


class Examiner:
    """Examines the claims of one draft."""

    def __init__(self, claims: Sequence[Claim], library: Library, conversation: Conversation) -> None:
        self._library = library
        self._conversation = conversation
        self._details = Details(library, conversation)
        self._lone = len(claims) == 1
        known = [sentence.text for sentence in library.sentences if sentence.source < 0]
        stated = " ".join([*(claim.hypothesis for claim in claims), *known])
        self._stated = frozenset(stems(stated))
        self._amounts = frozenset(figure.value for figure in figures(stated))

    def features(self, study: Study) -> dict[str, float]:
        return measure(study, self._library, self._details, self._conversation)

    def support(self, study: Study, head: Head) -> float:
        reading = study.reading
        if not study.premise:
            return 0.0
        if study.claim.role == "no":
            # Beside a reason, which is judged itself, it is enough that the evidence does not say yes.
            return reading.contradiction if self._lone else 1 - reading.entailment
        support = head.support(self.features(study), reading)
        if study.claim.role in ("yes", "reply"):
            # Their words come from the question, so overlap with the evidence shows nothing.
            support = min(support, reading.entailment)
        return support * _OVERRULED if self.fault(study) else support

    def fault(self, study: Study) -> str | None:
        """The first check in code that the claim fails."""
        if self._details.new_addresses(study):
            return "address"
        if self._details.new_figures(study):
            return "figure"
        if self._details.new_names(study):
            return "name"
        if study.claim.role != "no" and self._drops_a_condition(study):
            return "condition"
        return None

    def _drops_a_condition(self, study: Study) -> bool:
        rules = [match for match in study.matches if match.sentence.source >= 0]
        closest = [match.sentence.text for match in rules if match.score >= rules[0].score - 0.05]
        return bool(closest) and all(
            dropped_condition(study.claim.hypothesis, rule, self._stated, self._amounts) for rule in closest
        )
