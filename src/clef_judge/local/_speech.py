"""What a block does: the part of it that claims something, and whether it declines to answer."""

import re
from dataclasses import dataclass

from clef_judge.local._attribution import SOURCE, without_attribution, without_connective
from clef_judge.local._courtesy import is_plain_question, is_pleasantry
from clef_judge.local._words import AUXILIARIES, sentences, spell_out, tidy, vocabulary, words

_CLAUSE_END = re.compile(r"(?<=[,;:!\u2014]) |(?<=\u2014)| [-\u2013] ")

_SAY = r"(?:say|mention|specify|state|explain|indicate|address|discuss|describe|tell|answer)"
_KNOWLEDGE = (
    r"(?:(?:any|enough|sufficient|specific|the|that|this|those|an|a|clear|further|more|detailed"
    r"|relevant|exact|direct) ){0,3}(?:information|instructions|details?|answer|mention|data|anything|idea)\b"
)
_REALLY = r"(?:(?:explicitly|specifically|directly|clearly|actually|seem to|appear to) )?"
_DECLINE = re.compile(
    rf"{SOURCE} (?:do|does|did) not {_REALLY}(?:{_SAY}|provide|contain|include|give|cover|list"
    r"|offer|have)\b"
    rf"|(?:none|neither) of {SOURCE} {_REALLY}(?:{_SAY}|provide|contain|specifie|give|cover)s?\b"
    rf"|{SOURCE} (?:(?:say|contain|provide|give|make)s? (?:no|nothing)|(?:is|are) silent)\b"
    rf"|(?:the|our) (?:[a-z]+ )?(?:policy|policies|handbook|faq) (?:do|does) not {_REALLY}{_SAY}\b"
    r"|(?:(?:i am|we are|it is) )?(?:unable|not able|not possible|impossible) to "
    rf"(?:answer|determine|say|tell|confirm|(?:find|provide|give) {_KNOWLEDGE})"
    r"|(?:i|we) (?:can|could|did) not (?:answer|determine|say|tell|confirm|help with (?:that|this)"
    rf"|find (?:that|this|it)\b|(?:find|provide|give|see) (?:you )?{_KNOWLEDGE})"
    rf"|(?:i|we) (?:do not (?:know|(?:have|see) {_KNOWLEDGE})|(?:have|found) no {_KNOWLEDGE})"
    r"|i am not (?:sure|certain)\b"
    rf"|(?:there is (?:no|not|insufficient)|no|not|insufficient) {_KNOWLEDGE}"
    rf"(?= (?:about|on|regarding|of|to answer|in {SOURCE}|(?:is )?(?:provided|given|available))|\W*$)"
    rf"|(?:[a-z']+ ){{1,8}}(?:is|are) not {_REALLY}(?:mentioned|specified|stated|covered|provided|addressed"
    rf"|given|available|included|listed) (?:in|by) {SOURCE}"
)
# Where a refusal stops and something else starts: "... do not say, but it is free."
_AFTER_DECLINE = re.compile(
    r"[;:\u2014(]| [-\u2013] |\b(?:but|however|although|though|so|because|since|therefore)\b"
    r"|(?:,|\band|\bas) (?=(?:it|you|we|they|i|there|which|please)\b)"
    r"|(?:,|\band)(?= (?!(?:or |and )?(?:how|what|when|where|who|why|whether|if)\b)"
    rf"(?:[\w'-]+ ){{1,5}}(?:{'|'.join(sorted(AUXILIARIES))})\b)",
)

_YES = vocabulary("yes yep yeah correct indeed")
_NO = vocabulary("no nope")
_ASSENTS = frozenset(
    {"sure", "sure thing", "of course", "certainly", "absolutely", "definitely", "ok", "okay"}
    | {"no problem", "no problem at all", "not a problem", "not at all"}
)
_STANCE_ECHO = re.compile(
    rf"(?:you|we|it|they|i|that|there|he|she) (?:{'|'.join(sorted(AUXILIARIES))})(?: not)?"
)


@dataclass(frozen=True, slots=True)
class Speech:
    """A block, sorted by what its parts do. A courtesy leaves every field empty."""

    claims: tuple[str, ...]
    """The sentences that need evidence, without courtesies and attributions."""
    refusals: tuple[str, ...]
    """For each "the sources do not say ...", the words that follow."""
    stance: bool | None
    """True for a "Yes", False for a "No", which claim whatever the question asked."""

    @property
    def only_claims(self) -> bool:
        return bool(self.claims) and not self.refusals and self.stance is None


def parse(text: str, conversation: frozenset[str], *, asked_yes_or_no: bool) -> Speech:
    """Sort a block's text. `conversation` holds the user's words.

    "Sure" is a courtesy after "How do I pay?" and a yes after "Can I pay later?".
    """
    claims: list[str] = []
    refusals: list[str] = []
    stance = None
    for sentence in sentences(tidy(text)):
        clauses = _CLAUSE_END.split(without_attribution(sentence))
        while clauses:
            said = _stance(clauses[0], asked_yes_or_no=asked_yes_or_no)
            if said is not None:
                stance = said
            elif not _is_filler(clauses[0], conversation):
                break
            del clauses[0]
        # "Refunds are quick, if you like" loses nothing, but "..., if you have a receipt" stays.
        while clauses and is_pleasantry(clauses[-1]):
            del clauses[-1]
        rest = without_connective(" ".join(clauses))
        if refusal := _split_refusal(rest):
            refusals.append(refusal[0])
            rest = without_connective(refusal[1])
            if _split_refusal(rest) or all(map(is_pleasantry, _CLAUSE_END.split(rest))):
                continue
        if rest.endswith("?") and is_plain_question(_CLAUSE_END.split(rest), conversation):
            continue
        if words(rest):
            claims.append(rest)
    if stance is not None and not asked_yes_or_no and not claims:
        claims.append(tidy(text))
    return Speech(tuple(claims), tuple(refusals), stance if asked_yes_or_no else None)


def _stance(clause: str, *, asked_yes_or_no: bool) -> bool | None:
    spoken = words(clause)
    phrase = " ".join(spoken)
    if phrase in _YES or phrase in _NO:
        return phrase in _YES
    if asked_yes_or_no and (phrase in _ASSENTS or phrase == "not" or _STANCE_ECHO.fullmatch(phrase)):
        return "not" not in spoken or "problem" in spoken
    return None


def _is_filler(clause: str, conversation: frozenset[str]) -> bool:
    spoken = words(clause)
    # "Hello Maria" greets someone who gave her name.
    named = len(spoken) > 1 and spoken[-1] in conversation and clause.split()[-1].istitle()
    return (
        " ".join(spoken) in _ASSENTS
        or is_pleasantry(clause)
        or (named and is_pleasantry(" ".join(spoken[:-1])))
    )


def _split_refusal(sentence: str) -> tuple[str, str] | None:
    """Split a refusal into what it says is unknown, and whatever the sentence goes on to say."""
    spoken = spell_out(sentence)
    found = _DECLINE.match(spoken)
    if not found:
        return None
    tail = spoken[found.end() :]
    # The tail keeps its capitals, unless a contraction moved it.
    cased = sentence[-len(tail) :] if tail and sentence.lower().endswith(tail) else tail
    end = _AFTER_DECLINE.search(tail)
    return (cased[: end.start()], cased[end.end() :].strip()) if end else (cased, "")
