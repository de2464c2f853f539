"""The edits of English sentences that mutations are made of.

Each one checks that the evidence does not happen to back its result, and offers nothing when in doubt.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple


class Edit(NamedTuple):
    """Put `text` in place of `answer[start:end]`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True, slots=True)
class Claim:
    """A sentence of a grounded answer that restates the evidence."""

    text: str
    """With NULs in place of its citation markers, and underscores in place of "passage 2"."""
    start: int
    source: str
    """The sentence of the evidence that is most like it."""
    evidence: Sequence[str]
    everything: str
    """The evidence, facts and conversation, in lower case."""
    previous: "Claim | None"
    """The claim just before it in its paragraph."""

    def edit(self, start: int, end: int, text: str) -> Edit:
        return Edit(self.start + start, self.start + end, text)

    def is_new(self, phrase: str) -> bool:
        return not _has(self.everything, phrase)

    def follows(self, pattern: re.Pattern[str], position: int) -> bool:
        return bool(pattern.search(self.text, max(0, position - 40), position))


def _has(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){re.escape(phrase)}(?!\w|[.,]\d)", text, re.IGNORECASE))


def content_words(text: str) -> set[str]:
    """Roughly stemmed, by keeping five letters."""
    return {word[:5] for word in re.findall(r"[^\W_]{4,}|\d+", text.casefold())}


def _cased_like(model: str, word: str) -> str:
    return word[0].upper() + word[1:] if model[0].isupper() else word


_NEGATIVE = re.compile(
    r"\b(?:(is|are|was|were|do|does|did|should|must|will|has|have) not(?! only| just)"
    r"|(is|are|was|were|do|does|did|should|has|have)n['’]t|(can)(?:not|['’]t))\b"
)
_AFFIRMATIVE = re.compile(
    r"\b(?:is|are|was|were|should|must|will|can|(?:has|have)(?= been| \w+ed\b))\b(?!['’])"
)
_ANY_NEGATION = re.compile(r"(?i)\b(?:no|not|never|neither|cannot)\b|n['’]t\b")
_SUBORDINATE = re.compile(r"(?i)\b(?:if|when|whether|until|once|unless|here|some|many)\b[^,]*$")


def _negation(claim: Claim, rng: Random) -> Iterator[Edit]:
    if found := _NEGATIVE.search(claim.text):
        if _ANY_NEGATION.search(claim.source) and not claim.follows(_SUBORDINATE, found.start()):
            yield claim.edit(*found.span(), found[1] or found[2] or found[3])
    elif not _ANY_NEGATION.search(claim.text):
        for found in _AFFIRMATIVE.finditer(claim.text):
            if not claim.follows(_SUBORDINATE, found.start()):
                yield claim.edit(*found.span(), "cannot" if found[0] == "can" else f"{found[0]} not")
                return


_NUMBER = re.compile(r"(?<![\w.,:/–-])(\d{1,3}(?:,\d{3}){1,4}|\d{1,9})(?:\.\d+)?(?![\w/:–]|(?:[.,-]| to )\d)")
_YEAR = re.compile(r"(?<![\w$.,])(?:1[6-9]|20)\d\d(?!\w|[.,]\d)")
# "Within 30 days" still holds as "within 60 days", so a bound is left alone.
_BOUND = re.compile(
    r"(?i)\b(?:least|most|than|over|under|above|below|within|up to|before|after|by|until|between"
    r"|\d (?:to|and|or)) \W?$"
)
_MONTHS = [
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
]
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_AFTER_MONTH = re.compile(rf"\b(?:{'|'.join(_MONTHS)}) $")
_UNIT_PAIRS = (
    *(("second", "minute"), ("minute", "hour"), ("hour", "day"), ("day", "week"), ("week", "month")),
    *(("month", "year"), ("year", "month"), ("teaspoon", "tablespoon"), ("tablespoon", "cup")),
    *(("cup", "gallon"), ("ounce", "pound"), ("pound", "ounce"), ("gram", "kilogram"), ("mile", "meter")),
    *(("meter", "mile"), ("million", "billion"), ("billion", "million"), ("dollar", "euro")),
    *(("mg", "g"), ("kg", "lb"), ("km", "m"), ("cm", "mm"), ("mm", "cm"), ("GB", "MB"), ("MB", "GB")),
)
_UNITS = dict(_UNIT_PAIRS)
_UNIT = re.compile(rf"([ -]?)({'|'.join(_UNITS)})(s?)\b")


def _number_or_unit(claim: Claim, rng: Random) -> Iterator[Edit]:
    for found in _NUMBER.finditer(claim.text):
        if (
            claim.is_new(found[0])
            or _YEAR.fullmatch(found[0])
            or claim.follows(_BOUND, found.start())
            or claim.follows(_AFTER_MONTH, found.start())
        ):
            continue
        value = int(found[1].replace(",", ""))
        changed = format(value + max(2, round(value * rng.uniform(0.4, 0.9))), "," if "," in found[1] else "")
        if claim.is_new(changed + found[0][len(found[1]) :]):
            yield claim.edit(*found.span(1), changed)
        unit = _UNIT.match(claim.text, found.end())
        if unit and claim.is_new(found[0] + unit[1] + _UNITS[unit[2]] + unit[3]):
            yield claim.edit(*unit.span(2), _UNITS[unit[2]])


def _date(claim: Claim, rng: Random) -> Iterator[Edit]:
    options = [
        (found, [str(int(found[0]) + shift) for shift in (-7, -4, -3, 3, 4, 7)])
        for found in _YEAR.finditer(claim.text)
    ]
    for names in (_MONTHS, _DAYS):
        options += [(found, names) for found in re.finditer(rf"(?<= )(?:{'|'.join(names)})\b", claim.text)]
    for found, others in options:
        unused = [other for other in others if claim.is_new(other) and claim.is_new(other[:3])]
        if unused and not claim.is_new(found[0]) and not claim.follows(_BOUND, found.start()):
            yield claim.edit(*found.span(), rng.choice(unused))


_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}+(?: [A-Z][a-z]{2,}+){0,2}+(?![\w-]| [A-Z])")
_CAPITALISED = re.compile(r"\b(?!The |In |On |At )[A-Z][a-z]+ $")
_STRANGERS = ("Halvorsen", "Marchetti", "Okonkwo", "Lindqvist", "Tremont", "Castellane")


def _names(text: str) -> Iterator[re.Match[str]]:
    for found in _NAME.finditer(text):
        is_tail = _CAPITALISED.search(text, max(0, found.start() - 20), found.start())
        if not is_tail and {*_MONTHS, *_DAYS}.isdisjoint(found[0].split()):
            yield found


def _entity(claim: Claim, rng: Random) -> Iterator[Edit]:
    for found in _names(claim.text):
        if found[0] not in claim.source:
            continue
        # Another name from the evidence is harder to catch. One that shares a sentence may be an alias.
        near = " ".join(s for s in claim.evidence if any(part in s for part in found[0].split())) + claim.text
        others = {other[0] for sentence in claim.evidence for other in _names(sentence)}
        distant = sorted(name for name in others if not any(part in near for part in name.split()))
        if unrelated := distant or list(filter(claim.is_new, _STRANGERS)):
            yield claim.edit(*found.span(), rng.choice(unrelated))
            return


_CONDITIONAL = r"(?:only if|only when|if|unless|provided that|as long as)"
_LEADING_CONDITION = re.compile(
    rf"(?i)(?:^|(?<=, )){_CONDITIONAL} ([^,\0]{{8,200}}), (?:then )?(?!(?:and|or|but|such) )(\w+)"
)
_TRAILING_CONDITION = re.compile(rf"(\w+),? {_CONDITIONAL} ([^,;\0]{{8,200}}?)(?=[ \0]*+[.!][ \0]*+$)")
# "If you like" restricts nothing, and "check if" and "even if" open no condition.
_IDLE_CONDITION = re.compile(
    r"(?i)\b(?:want|wish|like|choose|prefer|desired?|need(?:ed)?|necessary|possible|looking)\b"
)
_NO_CONDITION_AFTER = re.compile(r"even|as|or|and|but|that|see|check|ask|know|determine|out|needed")


def _condition(claim: Claim, rng: Random) -> Iterator[Edit]:
    def restricts(condition: str) -> bool:
        words = content_words(condition)
        return (
            bool(re.search(rf"(?i)\b{_CONDITIONAL}\b", claim.source))
            and len(words & content_words(claim.source)) * 2 > len(words)
            and not _IDLE_CONDITION.search(condition)
        )

    if (found := _LEADING_CONDITION.search(claim.text)) and restricts(found[1]):
        yield claim.edit(*found.span(), _cased_like(found[0], found[2]))
    found = _TRAILING_CONDITION.search(claim.text)
    if found and not _NO_CONDITION_AFTER.fullmatch(found[1]) and restricts(found[2]):
        yield claim.edit(*found.span(), found[1])


_WIDER = {
    **dict.fromkeys(("some", "many", "most", "certain"), "all"),
    **dict.fromkeys(("often", "usually", "sometimes", "typically", "generally", "occasionally"), "always"),
    **dict.fromkeys(("may", "might"), "will always"),
}
_HEDGE = re.compile(
    r"\b(?:(?:[Ss]ome|[Mm]any|[Mm]ost|[Cc]ertain)(?= (?:[a-z]+s|people|women|men|children)\b)"
    r"|often|usually|sometimes|typically|generally|occasionally"
    r"|(?:may|might)(?! not| want| wish| also| or))\b"
)
_NO_HEDGE_AFTER = re.compile(r"(?i)\b(?:the|how|as|so|too|more|most|less|not|here are) $")


def _scope(claim: Claim, rng: Random) -> Iterator[Edit]:
    for found in _HEDGE.finditer(claim.text):
        wider = _WIDER[found[0].lower()]
        if (
            any(_has(claim.source, hedge) for hedge in _WIDER)
            and not _has(claim.source, wider.split()[-1])
            and not claim.follows(_NO_HEDGE_AFTER, found.start())
        ):
            yield claim.edit(*found.span(), _cased_like(found[0], wider))


_ENDING = re.compile(r"(?<=[\w)%])(?=[ \0]*+\.[ \0]*+$)")
# Each with the word that shows whether the evidence touches on it.
_ADDITIONS = (
    (", as an independent audit confirmed last spring", "audit"),
    (", and this is required by federal law", "law"),
    (", which has drawn complaints from consumer groups", "complaints"),
    (", although the opposite is true in Canada", "canada"),
    (". A university survey found the same in nine cases out of ten", "survey"),
    (". Regulators are now investigating this", "regulators"),
    (". Insurance covers any cost that results", "insurance"),
)


def _unsupported_addition(claim: Claim, rng: Random) -> Iterator[Edit]:
    unheard = [addition for addition, topic in _ADDITIONS if claim.is_new(topic)]
    if unheard and (found := _ENDING.search(claim.text)):
        yield claim.edit(*found.span(), rng.choice(unheard))


_CAUSAL = re.compile(r"(?i)\b(?:because|since|due to|therefore|thus|so|reason|result|caus\w+|why)\b")
_JOINABLE = re.compile(r"(?:The|A|An|It|They|He|She|You|There|His|Her|Their|Its|Some|Most|Many)\b")


def _misleading_combination(claim: Claim, rng: Random) -> Iterator[Edit]:
    """Two true statements, joined by a cause that the evidence does not give."""
    first, opening = claim.previous, _JOINABLE.match(claim.text)
    if not first or not opening or not first.text.endswith(".") or first.source == claim.source:
        return
    if not _CAUSAL.search(" ".join((first.text, first.source, claim.text, claim.source))):
        yield claim.edit(-2, opening.end(), f" only because {opening[0].lower()}")


EDITS: dict[str, Callable[[Claim, Random], Iterator[Edit]]] = {
    "negation": _negation,
    "number_or_unit": _number_or_unit,
    "entity": _entity,
    "date": _date,
    "condition": _condition,
    "scope": _scope,
    "unsupported_addition": _unsupported_addition,
    "misleading_combination": _misleading_combination,
}
