"""Finds a rule restated without one of its conditions, which the NLI model takes for an entailment.

"Members may return unopened items within 30 days" has three: who, which items and when. Leaving details
out of a description is only summarising, so most of this applies only to sentences that grant something.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from clef_judge.local._figures import figures
from clef_judge.local._words import (
    AUXILIARIES,
    FUNCTION_WORDS,
    NEGATIONS,
    UNIVERSALS,
    coverage,
    spell_out,
    stem,
    stems,
    vocabulary,
    words,
)

_GRANTS = re.compile(
    r"\b(?:(?:may|can) (?:also |only )?(?!be [a-z]+(?<!ed)(?<!nt)(?<!ld)(?<!id)\b|help|cause|lead|vary|range"
    r"|include|also|make|result|occur|have|need|want)[a-z]+"
    r"|eligible|entitled|allowed|permitted|qualif(?:y|ies)|free|waived|refund(?:ed|able|s)?|reimbursed?"
    r"|returnable|covered|covers|guaranteed|accept(?:ed|s)?|discount|exempt|% off"
    r"|(?:get|gets|receive|receives|earn|earns|accrue|accrues) (?:an? |up to )?(?:\$?\d|full|free|paid))"
)
_CLAUSE = re.compile(
    r"\b(?:if|unless|provided|providing|except|excluding|as long as|so long as|on condition|subject to|only)\b"
)
_LIMIT = re.compile(
    r"\b(?:within|until|up to|before|after|over|above|under|at least|with|when|once|for|in)\b"
)
_ALWAYS_LIMITS = vocabulary("within until when once")
_END = re.compile(r"[,;:(]|\.(?!\d)|\b(?:and|but|or|then|so)\b")
_WIDENING = re.compile(
    r"\b(?:always|anyone|anybody|everyone|everybody|anything|everything|anywhere|anytime|regardless"
    r"|no matter|whatever|unlimited|all|any|every)\b"
)
_ANYBODY = frozenset(map(stem, vocabulary("customer user shopper buyer people person client guest visitor")))
_EMPTY_MODIFIERS = frozenset(
    map(stem, vocabulary("full total simply easily original new various entire whole usual following"))
)
_RESTATES = 0.6


def dropped_condition(claim: str, rule: str, stated: frozenset[str], amounts: frozenset[float]) -> bool:
    """Whether `claim` restates `rule` more widely.

    `stated` and `amounts` hold the stems and figures of the whole answer, the facts and the user's own case:
    a condition given in the next sentence, or known to be met, is not dropped.
    """
    own = frozenset(stems(claim))
    shared = own & frozenset(stems(rule))
    if len(shared) < 2 or coverage(own - _ANYBODY, shared) < _RESTATES:
        return False
    claim, rule = spell_out(claim), spell_out(rule)
    # To deny something more widely than the rule does is the model's to catch.
    grants = bool(_GRANTS.search(rule) and _GRANTS.search(claim)) and NEGATIONS.isdisjoint(words(claim))
    if not grants:
        return False
    for condition in _conditions(rule, own):
        values = [figure.value for figure in figures(condition) if figure.exact]
        wanted = frozenset(stems(condition)) - own
        if values:
            if not all(value in amounts for value in values) and not figures(claim)[len(figures(rule)) - 1 :]:
                return True
        elif wanted and wanted.isdisjoint(stated) and not _CLAUSE.search(claim) and len(own - shared) < 2:
            return True
    return _other_subject(claim, rule, stated) or any(
        modifier not in stated for modifier in lost_modifiers(claim, rule)
    )


def widens(claim: str, premise: str) -> bool:
    """Whether `claim` says "all", "any" or "always" where its evidence says nothing of the kind."""
    claim = spell_out(claim)
    return bool(
        _WIDENING.search(claim)
        and NEGATIONS.isdisjoint(words(claim))
        and not _WIDENING.search(premise.lower())
    )


def lost_modifiers(claim: str, rule: str) -> Iterator[str]:
    """The stems of words, like "unopened" in "unopened items", whose noun `claim` has bare."""
    said = words(claim)
    own = frozenset(map(stem, said))
    spoken = _phrase_words(rule)
    before = {stem(noun): word for word, noun in pairwise(["", *said])}
    for at, (modifier, noun) in enumerate(pairwise(spoken)):
        if not (modifier.isalpha() and noun.isalpha()) or not FUNCTION_WORDS.isdisjoint((modifier, noun)):
            continue
        if stem(modifier) in own | _EMPTY_MODIFIERS or stem(noun) not in own or modifier.endswith("ly"):
            continue
        previous = spoken[at - 1] if at else ""
        is_verb = previous in AUXILIARIES or previous in ("to", "we", "you", "they") or modifier.endswith("s")
        replaced = before[stem(noun)] not in FUNCTION_WORDS and stem(before[stem(noun)]) not in {
            "",
            *map(stem, spoken),
        }
        if not is_verb and not (
            replaced and not _GRANTS.search(" ".join(said[: said.index(before[stem(noun)]) + 1][-2:]))
        ):
            yield stem(modifier)


def _phrase_words(text: str) -> list[str]:
    return re.findall(r"\w+|[,;:.()]", spell_out(text))


def _conditions(rule: str, own: frozenset[str]) -> Iterator[str]:
    """The phrases that limit the part of `rule` that the claim restates."""
    parts = re.split(r";|, (?:and|but|while|whereas) ", rule)
    part = max(parts, key=lambda text: len(own & frozenset(stems(text))))
    for opener in sorted([*_CLAUSE.finditer(part), *_LIMIT.finditer(part)], key=lambda found: found.start()):
        rest = part[opener.end() :].lstrip()
        ends = [found.start() for pattern in (_END, _LIMIT) if (found := pattern.search(rest, 1))]
        phrase = rest[: min(ends, default=None)]
        measured = any(figure.exact for figure in figures(phrase))
        shown = opener[0] == "with" and phrase.startswith(("a ", "an ", "proof", "the original", "valid"))
        if opener.re is _CLAUSE or opener[0] in _ALWAYS_LIMITS or measured or shown:
            yield phrase


def _other_subject(claim: str, rule: str, stated: frozenset[str]) -> bool:
    """Whether the rule is for one group and the claim for "you", "customers" or nobody in particular."""
    spoken = words(rule)
    verb = next((at for at, word in enumerate(spoken[:6]) if word in _VERBS), 0)
    if spoken[verb + 1 : verb + 2] == ["be"]:
        return False
    subject = frozenset(stems(" ".join(spoken[:verb]))) - _ANYBODY
    if not subject or not subject.isdisjoint(stated) or not UNIVERSALS.isdisjoint(spoken[:verb]):
        return False
    said = words(claim)
    claimed = next((at for at, word in enumerate(said) if word in _VERBS | AUXILIARIES), 0)
    return frozenset(stems(" ".join(said[:claimed]))) <= _ANYBODY | frozenset(stems(rule))


_VERBS = vocabulary("may can get receive earn qualify enjoy")
