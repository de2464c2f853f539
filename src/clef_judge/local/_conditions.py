"""Finds a rule restated without one of its conditions, which the NLI model takes for an entailment.

"Members may return unopened items within 30 days" has three: who, which items and when. Leaving details
out of a description is only summarising, so beyond a plain "if" this applies only to sentences
that grant something.
"""

import re
from collections.abc import Iterator, Sequence

from clef_judge.local._figures import figures
from clef_judge.local._words import (
    AUXILIARIES,
    FUNCTION_WORDS,
    NEGATIONS,
    PREPOSITIONS,
    UNIVERSALS,
    coverage,
    modified_nouns,
    spell_out,
    stem,
    stems,
    vocabulary,
    words,
)

_PERMITTED = (
    r"(?:return|exchang|cancel|claim|refund|borrow|appl[yi]|redeem|book|reserv|upgrad|withdraw|transfer|bring"
    r"|brought|enter|access|park|request|renew|resched|swap|sen[dt] (?:\w+ )?back|expens|carr(?:y|ied) over"
    r"|work|join|vote|rent|order|pay|paid|stay|attend|download|export|invit|paus|trad)"
)
_GRANTS = re.compile(
    rf"\b(?:(?:may|can|able to|days to) (?:also |only |still )?(?:be )?{_PERMITTED}"
    r"|(?<=s )may (?!be\b|not\b|have|help|cause|lead|vary|range|include|also|make|result|occur|need|want)"
    r"|eligible|entitled|allowed|permitted|welcome\b|qualif(?:y|ies)|(?:is|are|for|ships?|gets?|offers?) free"
    r"|free (?:for|on|of charge|with|shipping|delivery|returns)|waived|refund(?:ed|able)|reimbursed?"
    r"|returnable|(?:is|are) (?:covered|guaranteed|accepted)|(?:warranty|insurance|policy|plan) covers"
    r"|we accept|discount|exempt"
    r"|(?:gets?|receives?|earns?|accrues?) (?:an? |up to )?(?:\$?\d|full|free|paid|refund))"
)
_CLAUSE = re.compile(
    r"\b(?:if|unless|provided|providing|except|excluding|(?:as|so) long as|on condition|subject to|only)\b"
)
_LIMIT = re.compile(
    r"\b(?:within|until|up to|before|after|over|above|under|at least|with|when|once|for|in)\b"
)
_ALWAYS_LIMITS = vocabulary("within until when once before")
_PROOF = ("a ", "an ", "proof", "the original", "valid", "manager", "prior")
_END = re.compile(r"[;:(]|[.,](?!\d)|\b(?:and|but|or|then|so)\b")
_CLAUSE_END = re.compile(r"[;:(]|[.,](?!\d)|\bthen\b")
_SENTENCE_END = re.compile(r"[.!?]\"? ")
_FIGURE = re.compile(r"\d")
_PARTS = re.compile(r";|, (?:and|but|while|whereas) ")
_WIDENING = re.compile(
    r"\b(?:always|anyone|anybody|everyone|everybody|anything|everything|anywhere|anytime|regardless"
    r"|no matter|whatever|unlimited|all|any|every)\b(?! of the)"
)
_IF = re.compile(
    r"(?<!even )(?<!see )(?<!check )(?<!as )(?<!ask )\b(?:if|unless|only when|provided that|as long as)\b"
)
_IN_SOME_CASES = re.compile(
    r"\b(?:if|unless|when|whenever|once|provided|as long as|in case|those who|depending)\b"
)
_GOES_WRONG = re.compile(r"\b(?:not|no|never|stops?|stopped|fails?|failed|unable)\b")
_OPTIONAL = re.compile(r"\b(?:want|wish|like|prefer|choose|desired?|need|needed|necessary|possible)\b")
_HEDGES = vocabulary(
    "some many most certain often usually sometimes typically generally occasionally may might"
)
_TOKEN = re.compile(r"\w+|[,;:.()]")
_VERBS = vocabulary("may can get receive earn qualify enjoy accrue")
_ANYBODY = frozenset(stems("customer user shopper buyer people person client guest visitor"))
_ANYTHING = frozenset(stems("item product purchase goods thing order merchandise"))
_EMPTY_MODIFIERS = frozenset(stems("full total original various entire whole usual following business"))
_RESTATES = 0.6


def dropped_condition(claim: str, rule: str, stated: frozenset[str], amounts: frozenset[float]) -> bool:
    """Whether `claim` restates `rule` more widely.

    `stated` and `amounts` hold the stems and figures of the whole answer, the facts and the user's own case:
    a condition that is given in the next sentence, or known to be met, is not dropped.
    """
    claim, rule = spell_out(claim), spell_out(rule)
    own = frozenset(stems(claim))
    rule = max(_PARTS.split(rule), key=lambda part: len(own & frozenset(stems(part))))
    shared = own & frozenset(stems(rule))
    if not shared or coverage(own - _ANYBODY - _ANYTHING, shared) < _RESTATES:
        return False
    if not (_GRANTS.search(rule) and _GRANTS.search(claim)) or not NEGATIONS.isdisjoint(words(claim)):
        return _drops_a_kind(claim, rule, stated)
    # A claim with a condition and words of its own may be giving the rule's condition in other words.
    reworded = bool(_CLAUSE.search(claim) and own - shared - _ANYBODY)
    for condition in _conditions(rule):
        if values := [figure.value for figure in figures(condition) if figure.exact]:
            if not amounts.issuperset(values) and len(figures(claim)) < len(figures(rule)):
                return True
        elif (
            (wanted := stems(condition))
            and not reworded
            and stated.isdisjoint({wanted[-1], *set(wanted) - own})
        ):
            return True
    lost = (modifier for modifier in _lost_modifiers(claim, rule) if modifier not in stated)
    return _other_subject(claim, rule, stated) or (any(lost) and not reworded)


def drops_an_if(claim: str, rule: str, given: frozenset[str], asked: str, neighbours: Sequence[str]) -> bool:
    """Whether `claim` restates the consequence of an "if" without its condition.

    The condition may be in `given` (the stems of the question and the facts) or in a neighbouring sentence.
    A question with a "not" is left out of `given`, and meets only a condition that something goes wrong.
    The condition's words scattered over the rest of the answer do not count.
    """
    claim, rule = spell_out(claim), spell_out(rule)
    if not (opener := _IF.search(rule)) or _IN_SOME_CASES.search(claim):
        return False
    condition, *rest = _CLAUSE_END.split(rule[opener.end() :], maxsplit=1)
    before = stems(_SENTENCE_END.split(rule[: opener.start()])[-1])
    consequence = frozenset(before if len(before) > 1 else stems(" ".join(rest)))
    own, wanted = frozenset(stems(claim)), frozenset(stems(condition)) - consequence
    if (
        coverage(own, consequence) < _RESTATES
        or coverage(consequence, own) < 0.4
        or _OPTIONAL.search(condition)
    ):
        return False
    if _GOES_WRONG.search(condition):
        given |= frozenset(stems(asked))
    # A neighbour that opens with its own "if" is another rule, however alike its words.
    nearby = (frozenset(stems(text)) for text in neighbours if not _IF.match(text.lower()))
    return coverage(wanted, own | given) < 0.5 and all(coverage(wanted, other) < 0.75 for other in nearby)


def drops_a_hedge(claim: str, closest: str, premise: str) -> bool:
    """Whether `claim` turns the "usually", "some" or "may" of its closest sentence into "always" or "all"."""
    restates = coverage(frozenset(stems(claim)), frozenset(stems(closest))) >= 0.5
    hedges = _HEDGES.intersection(words(closest)) - set(words(claim))
    return restates and bool(hedges) and _widens(claim, premise)


def _widens(claim: str, premise: str) -> bool:
    """Whether `claim` says "all", "any" or "always" where its evidence says nothing of the kind."""
    claim = spell_out(claim)
    said = _WIDENING.search(claim) and NEGATIONS.isdisjoint(words(claim))
    return bool(said) and not _WIDENING.search(premise.lower())


def reverses_a_word(claim: str, premise: str) -> bool:
    """Whether `claim` affirms "opened" where its evidence has only "unopened"."""
    said, known = words(claim), frozenset(words(premise))
    reversed_ = any(len(word) > 3 and word not in known and f"un{word}" in known for word in said)
    return reversed_ and NEGATIONS.isdisjoint(said)


def stated_stems(text: str) -> frozenset[str]:
    """The stems of a text, in which "not been opened" also counts as "unopened"."""
    spoken = words(text)
    denied = (spoken[at + 1 : at + 4] for at, word in enumerate(spoken) if word in NEGATIONS)
    return frozenset(stems(text)) | {stem(f"un{word}") for run in denied for word in run}


def _drops_a_kind(claim: str, rule: str, stated: frozenset[str]) -> bool:
    """Whether `claim` gives the figure for "express shipping" as the figure for "shipping"."""
    amounts = {figure.value for figure in figures(claim) if figure.unit}
    subject = stems(rule)[:2]
    # "Cook rice for 10 minutes" opens with a verb, not with a kind of rice.
    before_the_figure = words(_FIGURE.split(rule)[0])[2:]
    instructs = any(word in PREPOSITIONS for word in before_the_figure[:1]) and not any(
        word in AUXILIARIES or word.endswith("s") for word in before_the_figure
    )
    if (
        len(subject) < 2
        or instructs
        or stems(claim)[:1] != subject[1:]
        or amounts.isdisjoint(f.value for f in figures(rule))
    ):
        return False
    return subject[0] not in stated and subject[0] in _lost_modifiers(claim, rule)


def _conditions(rule: str) -> Iterator[str]:
    """The phrases that limit a rule."""
    for opener in (*_CLAUSE.finditer(rule), *_LIMIT.finditer(rule)):
        rest = rule[opener.end() :].lstrip()
        ends = [found.start() for pattern in (_END, _LIMIT) if (found := pattern.search(rest, 1))]
        phrase = rest[: min(ends, default=None)]
        measured = any(figure.exact for figure in figures(phrase))
        shown = opener[0] == "with" and phrase.startswith(_PROOF)
        for_a_group = opener[0] == "for" and phrase.rstrip().endswith("s") and len(phrase.split()) <= 2
        if opener.re is _CLAUSE or opener[0] in _ALWAYS_LIMITS or measured or shown or for_a_group:
            yield phrase


def _lost_modifiers(claim: str, rule: str) -> Iterator[str]:
    """The stems of words, like "unopened" in "unopened items", whose noun `claim` has bare."""
    spoken = _TOKEN.findall(rule)
    known = frozenset(map(stem, spoken))
    said = words(claim)
    own = frozenset(map(stem, said))
    # A noun is not bare if a new word stands before it, which may be a synonym: "sealed items".
    bare = {
        stem(noun)
        for verb, word, noun in zip(["", "", *said], ["", *said], said, strict=False)
        if not word or word in FUNCTION_WORDS or stem(word) in known or verb in AUXILIARIES or word == "back"
    }
    if bare & _ANYTHING or ("it" in said and not own & _ANYTHING):
        bare |= _ANYTHING
    for modifier, noun in modified_nouns(spoken):
        if noun in bare and modifier not in own | _EMPTY_MODIFIERS:
            yield modifier


def _other_subject(claim: str, rule: str, stated: frozenset[str]) -> bool:
    """Whether the rule is for one group and the claim for "you", "customers" or nobody in particular."""
    spoken = words(rule)
    verb = next((at for at, word in enumerate(spoken[:6]) if word in _VERBS | AUXILIARIES), 0)
    if spoken[verb] not in _VERBS and spoken[verb + 1 : verb + 2] not in (["entitled"], ["allowed"]):
        return False
    subject = frozenset(stems(" ".join(spoken[:verb]))) - _ANYBODY
    if spoken[verb + 1 : verb + 2] == ["be"] or not UNIVERSALS.isdisjoint(spoken[:verb]):
        return False
    if not subject or not subject.isdisjoint(stated):
        return False
    said = words(claim)
    claimed = next((at for at, word in enumerate(said) if word in _VERBS | AUXILIARIES), 0)
    return frozenset(stems(" ".join(said[:claimed]))) <= _ANYBODY | _ANYTHING | frozenset(stems(rule))
