"""How well one claim is supported: the fitted head's estimate, overruled by the checks in code."""

import re
from collections.abc import Sequence

from clef_judge.local._alterations import extends_a_list, joins_by_a_cause, rearranges
from clef_judge.local._claims import Claim, is_plain_statement
from clef_judge.local._conditions import (
    dropped_condition,
    drops_a_hedge,
    drops_an_if,
    reverses_a_word,
    stated_stems,
)
from clef_judge.local._conversation import Conversation
from clef_judge.local._details import Details
from clef_judge.local._features import measure
from clef_judge.local._figures import figures
from clef_judge.local._head import Head
from clef_judge.local._legible import join
from clef_judge.local._selection import Library
from clef_judge.local._study import Study
from clef_judge.local._wording import Wording
from clef_judge.local._words import NEGATIONS, spell_out, stems, vocabulary, words

_OVERRULED = 0.15
"""The most support that a claim keeps when a check in code finds fault with it."""
_BENEFIT_OF_DOUBT = 0.25
"""The head forgives the model's doubt about long paraphrases. Other claims get only this."""
# "I have refunded you" shares its words with a refund policy, but only a record of an event can back it.
_REPORTS_AN_ACT = re.compile(
    r"^(?:(?:i|we) (?:have )?(?:just |already |now )?(?:[a-z]+(?<!e)ed|sent|paid|made|put|reset)"
    r"|your (?:[\w#-]+ ){1,3}(?:ha(?:s|ve) (?:been|[a-z]+ed)|was|were))\b"
)
_PROMISES_AN_ACT = re.compile(
    r"^i (?:will|am [a-z]+ing) |^your (?:[\w#-]+ ){1,3}is (?:now|being|on its way)\b"
)
_RECORDS_AN_ACT = re.compile(
    r"\b(?:was|were|had|been|(?<!be )(?<!is )(?<!are )(?!un)(?:[a-z]+ed|sent|paid))\b"
)
_OF_VALUE = vocabulary("free complimentary discount voucher refund refunded guaranteed unlimited waived")
_DENIALS = NEGATIONS | {"false", "expired", "former"}
"""A fact with one of these, such as "member: false", meets no condition."""


class Examiner:
    """Examines the claims of one draft."""

    def __init__(self, claims: Sequence[Claim], library: Library, conversation: Conversation) -> None:
        self._wording = Wording(library, conversation)
        self._details = Details(library, conversation)
        self._question = conversation.question
        self._lone = len(claims) == 1
        known = [s.text for s in library.sentences if s.source < 0 and _DENIALS.isdisjoint(words(s.text))]
        stated = " ".join([*(claim.hypothesis for claim in claims), *known])
        # A question that names the case ("for members") sets that condition for its answer.
        asked = conversation.question if _DENIALS.isdisjoint(words(conversation.question)) else ""
        self._stated = stated_stems(f"{stated} {asked}")
        self._given = frozenset(stems(" ".join([*known, asked])))
        texts = [claim.hypothesis for claim in claims]
        self._neighbours = {
            claim: texts[max(0, at - 1) : at] + texts[at + 1 : at + 2] for at, claim in enumerate(claims)
        }
        self._amounts = frozenset(figure.value for figure in figures(stated))

    def features(self, study: Study) -> dict[str, float]:
        return measure(study, self._wording)

    def support(self, study: Study, head: Head) -> float:
        reading = study.reading
        if not study.premise:
            return 0.0
        if study.claim.role == "no":
            # Beside a reason, which is judged itself, it is enough that the evidence does not say yes.
            return reading.contradiction if self._lone else 1 - reading.entailment
        support = head.support(self.features(study))
        if study.claim.role in ("yes", "reply"):
            # Their words come from the question, so overlap with the evidence shows nothing.
            support = min(support, reading.entailment)
        if self._must_be_entailed(study):
            support = min(support, _BENEFIT_OF_DOUBT + reading.entailment)
        said = spell_out(study.claim.text)
        if _REPORTS_AN_ACT.search(said) or _PROMISES_AN_ACT.search(said):
            support = min(support, reading.entailment**4)
        return support * _OVERRULED if self.fault(study) else support

    def fault(self, study: Study) -> str | None:
        """The first check in code that the claim fails."""
        premise = join(study.premise)
        if self._details.new_addresses(study):
            return "address"
        if self._details.new_figures(study):
            return "figure"
        if self._details.new_names(study) or self._details.has_a_new_acronym(study):
            return "name"
        if study.claim.role != "no" and self._drops_a_condition(study):
            return "condition"
        if drops_a_hedge(study.claim.text, study.closest, premise):
            return "hedge"
        if reverses_a_word(study.claim.hypothesis, premise) and study.claim.role != "no":
            return "opposite"
        if joins_by_a_cause(study.claim.text, study.premise):
            return "cause"
        if _REPORTS_AN_ACT.search(spell_out(study.claim.text)) and not _RECORDS_AN_ACT.search(
            premise.lower()
        ):
            return "act"
        return None

    def _must_be_entailed(self, study: Study) -> bool:
        """Whether shared words say too little of a claim to make up for the model's doubt."""
        said = study.claim.hypothesis
        return (
            is_plain_statement(study.claim)
            or _is_a_stranger(study)
            or _is_a_short_offer(study)
            or extends_a_list(said, study.closest, study.sources, self._wording)
            or (study.reading.contradiction > 0.9 and rearranges(said, join(study.premise)))
        )

    def _drops_a_condition(self, study: Study) -> bool:
        rules = [match for match in study.matches if match.sentence.source >= 0]
        closest = [match.sentence.text for match in rules if match.score >= rules[0].score - 0.05]
        claim, neighbours = study.claim.hypothesis, self._neighbours[study.claim]
        return bool(closest) and all(
            dropped_condition(claim, rule, self._stated, self._amounts)
            or drops_an_if(claim, rule, self._given, self._question, neighbours)
            for rule in closest
        )


def _is_a_stranger(study: Study) -> bool:
    """Whether a sentence has hardly a word or an idea in common with its sources."""
    related = any(match.overlap > 0.3 or match.similarity > 0.45 for match in study.matches)
    return study.claim.role == "sentence" and not related


def _is_a_short_offer(study: Study) -> bool:
    """Whether a few words promise something of value, which a reader will hold the writer to."""
    spoken = words(study.claim.hypothesis)
    return len(spoken) <= 12 and not _OF_VALUE.isdisjoint(spoken)
