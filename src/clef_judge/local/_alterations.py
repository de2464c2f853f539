"""Signs that a claim copies its evidence with one thing changed.

A paraphrase can show them too, so they count only with the model's doubt. `joins_by_a_cause` alone
overrules the model.
"""

import re
from collections.abc import Iterator, Sequence

from clef_judge.local._details import NAME
from clef_judge.local._legible import join
from clef_judge.local._selection import Sentence
from clef_judge.local._wording import Wording, substance
from clef_judge.local._words import (
    ADDRESSEE,
    FUNCTION_WORDS,
    NEGATIONS,
    coverage,
    spell_out,
    stem,
    stems,
    words,
)

_CLAUSE_END = re.compile(r"[.,;:!?()] |\b(?:but|and|while)\b")
_GIVES_A_CAUSE = re.compile(
    r"\b(?:because|since(?= (?:the|an?|it|they|we|there) )|(?:due|owing|thanks) to|as a result"
    r"|(?:which|that|this) is why)\b"
)
_HAS_A_CAUSE = re.compile(
    r"\b(?:because|(?:due|owing|thanks) to|result\w*|why|reasons?|caus\w+|since|so|therefore|thus|hence"
    r"|le(?:ads?|d) to)\b"
)
_CONJUNCTS = re.compile(r"\b(\w++)(?:,? and|,? or|,) (?=(?:an? |the )?(\w++))")
_INSTRUCTS = re.compile(r"^(?:never|always|do not|avoid)\b|\b(?:must|should)\b")
_FEW = 3
"""In content words."""


def flips_a_negation(claim: str, premise: str, closest: str) -> bool:
    """Whether `claim` denies what `premise` does not, or affirms what its closest sentence denies."""
    if denials := list(_denials(claim)):
        denied = {word for denial in _denials(premise) for word in denial}
        return any(map(denied.isdisjoint, denials))
    return not frozenset(stems(claim)).isdisjoint(denial[0] for denial in _denials(closest))


def swaps_a_name(claim: str, closest: str) -> bool:
    """Whether `claim` and its closest sentence each have a name that the other lacks."""
    return all(
        any(frozenset(stems(other)).isdisjoint(stems(name)) for name in NAME.findall(text))
        for text, other in ((claim, closest), (closest, claim))
    )


def misplaces_a_name(claim: str, sources: frozenset[int], wording: Wording) -> bool:
    """Whether the sources never have a name near any of the words that stand around it in `claim`."""
    for found in NAME.finditer(claim):
        name = substance(found[0])
        around = substance(claim[: found.start()])[-_FEW:] + substance(claim[found.end() :])[:_FEW]
        pairs = [(part, word) for part in name for word in around if word not in name]
        if pairs and not any(wording.are_near(*pair, sources) for pair in pairs):
            return True
    return False


def rearranges(claim: str, premise: str) -> bool:
    """Whether `claim` has only the words of `premise`, but not in their order."""
    said, told = substance(claim), substance(premise)
    remaining = iter(told)
    return set(said) <= set(told) and not all(word in remaining for word in said)


def extends_a_list(claim: str, closest: str, sources: frozenset[int], wording: Wording) -> bool:
    """Whether `claim` follows a sentence closely, but for a new word beside a comma, "and" or "or"."""
    said = frozenset(substance(claim))
    novel = wording.novel(said, sources)
    members = substance(" ".join(map(" ".join, _CONJUNCTS.findall(claim))))
    return (
        len(novel) < _FEW <= len(said - novel)
        and coverage(said - novel, frozenset(stems(closest))) >= 0.8
        and not novel.isdisjoint(members)
    )


def joins_by_a_cause(claim: str, premise: Sequence[Sentence]) -> bool:
    """Whether `claim` is two separate statements of the evidence, with one made the reason for the other.

    The model accepts "A because B" wherever both hold. That is let be where a reason is plainly meant: in a
    rule applied to the user's case, after an instruction, or where one sentence points back at the other.
    """
    halves = [frozenset(substance(half)) for half in _GIVES_A_CAUSE.split(claim.lower(), maxsplit=1)]
    if not adds_a_cause(claim, join(premise)) or min(map(len, halves)) < _FEW:
        return False
    if not ADDRESSEE.isdisjoint(words(claim)) or any(sentence.source < 0 for sentence in premise):
        return False
    if _INSTRUCTS.search(spell_out(claim)) or any(sentence.parent is not None for sentence in premise):
        return False
    shares = [[coverage(half, sentence.stems) for half in halves] for sentence in premise]
    both_told = all(any(row[side] >= 0.6 for row in shares) for side in (0, 1))
    return both_told and all(min(row) < 0.4 for row in shares)


def adds_a_cause(claim: str, premise: str) -> bool:
    return bool(_GIVES_A_CAUSE.search(claim.lower())) and not _HAS_A_CAUSE.search(premise.lower())


def _denials(text: str) -> Iterator[list[str]]:
    """The first few stems after each negation."""
    for clause in _CLAUSE_END.split(text):
        spoken = words(clause)
        for at, word in enumerate(spoken):
            if word in NEGATIONS and spoken[at + 1 : at + 2] not in (["only"], ["just"]):
                rest = [stem(later) for later in spoken[at + 1 : at + 12] if later not in FUNCTION_WORDS]
                if rest:
                    yield rest[:_FEW]
