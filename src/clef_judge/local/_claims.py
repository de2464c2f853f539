"""Turn a draft's blocks into statements that can be judged on their own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from clef_judge._blocks import Block
from clef_judge.local._attribution import without_attribution
from clef_judge.local._conversation import Conversation
from clef_judge.local._speech import parse
from clef_judge.local._words import (
    AUXILIARIES,
    DETERMINERS,
    FUNCTION_WORDS,
    NEGATIONS,
    stems,
    tidy,
    vocabulary,
    windows,
    words,
)

_LONGEST = 400
"""In characters. A longer sentence is judged in pieces."""
_FRAGMENT = 5
"""A list item with at most this many content words only completes its lead-in."""

_PLAIN = 6
"""The most content words in a plain statement."""

_MARKUP = re.compile(r"\*\*|`+|^[*•] ?|^step \d{1,2} ?[:.)-] ?", re.IGNORECASE)
_LEADING_PRONOUN = re.compile(r"(It|They|He|She) (?!(?:is|'s|can be|may be) \w+ (?:to|that)\b)")
_VERB_LIKE = re.compile(r"[a-z]{3,}ed|takes?|costs?|offers?|includes?|gets?|lasts?|covers?|opens?|comes?")
_NOT_A_SUBJECT = FUNCTION_WORDS - vocabulary("the a an our your of")
_RESTRICTING = NEGATIONS | vocabulary("avoid except excluded only if unless")
_ANNOUNCEMENT = re.compile(r"^the answer (?:to \w+ question )?is:? ", re.IGNORECASE)
_PREPOSITIONS = vocabulary("within after before until in on at by for from")

Role = Literal["sentence", "lead", "item", "reply", "yes", "no"]


@dataclass(frozen=True, slots=True)
class Claim:
    block: int
    text: str
    """The draft's own words."""
    hypothesis: str
    """`text` with what it leans on: its lead-in, the question, or what "it" stands for."""
    role: Role = "sentence"
    """An `item` completes a lead-in and a `reply` the question; `yes` and `no` hold the question's words."""


@dataclass(frozen=True, slots=True)
class Statements:
    """All that a draft says, courtesies aside."""

    claims: tuple[Claim, ...]
    refusals: tuple[str, ...]
    """For each "the sources do not say ...", the words that follow."""
    opens_with_refusal: bool


def find_statements(blocks: Sequence[Block], conversation: Conversation) -> Statements:
    claims: list[Claim] = []
    refusals: list[str] = []
    opens_with_refusal = False
    for index, block in enumerate(blocks):
        lines = _lines(block.claim)
        lead_lines = min(len(_lines(block.text[: block.lead])), len(lines) - 1)
        lead = " ".join(_lines(block.context))
        for number, line in enumerate(lines):
            if is_lead := number < lead_lines or line.endswith(":"):
                lead = line
                if number + 1 >= lead_lines and any(
                    _completes(item, lead) for item in lines[number + 1 :][:1]
                ):
                    continue  # It is judged as part of its first item.
            speech = parse(line, conversation.user_words, asked_yes_or_no=bool(conversation.proposition))
            opens_with_refusal |= bool(speech.refusals) and not claims
            refusals += speech.refusals
            if speech.stance is not None:
                for piece in windows(conversation.proposition, _LONGEST):
                    claims.append(Claim(index, piece, piece, "yes" if speech.stance else "no"))
            if not is_lead and _completes(line, lead):
                item = " ".join(speech.claims)
                claims += [
                    Claim(index, item, piece, "item") for piece in windows(_join(lead, item), _LONGEST)
                ]
                continue
            for piece in (piece for said in speech.claims for piece in windows(said, _LONGEST)):
                whole = _resolve(piece, claims[-1].hypothesis if claims else "")
                claims.append(Claim(index, piece, whole, "lead" if is_lead else "sentence"))
    if len(claims) == 1:
        said = _ANNOUNCEMENT.sub("", claims[0].text).strip('"')
        if _is_bare_reply(replace(claims[0], text=said), conversation):
            asked = windows(conversation.question, _LONGEST)[-1].rstrip(" ?.")
            claims = [Claim(claims[0].block, said, f"{asked}? {said}", "reply")]
    return Statements(tuple(claims), tuple(refusals), opens_with_refusal)


def _lines(text: str) -> list[str]:
    lines = (_MARKUP.sub("", tidy(line)).strip() for line in text.splitlines())
    return [line for line in lines if any(map(str.isalnum, line))]


def _completes(line: str, lead: str) -> bool:
    """Whether a line means something else without its lead-in, as "Gift cards" does under "Not sold:"."""
    if not lead or len(lead) > _LONGEST // 2 or len(line) > _LONGEST // 2 or line.endswith(":"):
        return False
    if not all(parse(text, frozenset(), asked_yes_or_no=False).only_claims for text in (lead, line)):
        return False
    if "|" in lead and "|" in line:
        return True
    if not AUXILIARIES.isdisjoint(words(line)):
        return False
    return len(stems(without_attribution(line))) <= _FRAGMENT or not _RESTRICTING.isdisjoint(words(lead))


def _join(lead: str, line: str) -> str:
    if "|" in lead and "|" in line:
        names, cells = lead.strip("| ").split("|"), line.strip("| ").split("|")
        if len(names) == len(cells):
            return ", ".join(f"{n.strip()}: {c.strip()}" for n, c in zip(names, cells, strict=True))
    return f"{without_attribution(lead).rstrip(' :')}: {line}"


def _resolve(sentence: str, previous: str) -> str:
    """Replace a leading pronoun with the subject of the sentence before, where that is plain to see."""
    if not (pronoun := _LEADING_PRONOUN.match(sentence)):
        return sentence
    opening = previous.split()[:7]
    for length, word in enumerate(opening):
        if length and (word in AUXILIARIES or _VERB_LIKE.fullmatch(word)):
            subject = " ".join(opening[:length])
            plural = subject.endswith("s") and not subject.endswith("ss")
            if (
                plural == (pronoun[1] == "They")
                and stems(subject)
                and not _has_rival(previous, subject, plural)
            ):
                return f"{subject} {sentence[pronoun.end() :]}"
            break
        if word.lower() in _NOT_A_SUBJECT or not word[-1].isalnum():
            break
    return sentence


def _has_rival(sentence: str, subject: str, plural: bool) -> bool:
    """Whether a pronoun could stand for something later in the sentence."""
    verb, *rest = words(sentence[len(subject) :])
    if plural:
        return any(word.endswith("s") and word not in FUNCTION_WORDS for word in rest)
    return verb not in ("is", "was") and not DETERMINERS.isdisjoint(rest)


def is_plain_statement(claim: Claim) -> bool:
    """Whether a claim is a short sentence that states a fact, the kind that the NLI model was trained on."""
    spoken = words(claim.hypothesis)
    has_verb = any(word in AUXILIARIES or _VERB_LIKE.fullmatch(word) for word in spoken[1:5])
    stands_alone = claim.role == "sentence" and spoken[:1] not in (["it"], ["they"], ["this"], ["these"])
    return stands_alone and has_verb and len(stems(claim.hypothesis)) <= _PLAIN


def _is_bare_reply(claim: Claim, conversation: Conversation) -> bool:
    """Whether a draft is only a name, a figure or a phrase, which claims something only as the answer."""
    spoken = words(claim.text)
    common = [word for word in claim.text.split()[1:] if word.islower() and word not in FUNCTION_WORDS]
    return (
        claim.role == "sentence"
        and bool(conversation.question)
        and 0 < len(spoken) <= 6
        and len(common) <= (2 if spoken[0].isdigit() or spoken[0] in _PREPOSITIONS else 1)
        and spoken[:1] not in (["i"], ["we"], ["you"], ["it"], ["they"])
        and (spoken[0] in FUNCTION_WORDS or DETERMINERS.isdisjoint(spoken[1:2]))  # Not "Bring a receipt."
        and not any(word in AUXILIARIES or _VERB_LIKE.fullmatch(word) for word in spoken)
    )
