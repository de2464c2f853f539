"""What the user asked, and what they said about their own case."""

import re
from dataclasses import dataclass

from clef_judge._evidence import Pack
from clef_judge.local._words import (
    AUXILIARIES,
    sentences,
    spell_out,
    stems,
    tidy,
    vocabulary,
    windows,
    words,
)

_LONGEST = 300
"""In characters. A longer question or statement is read in pieces."""

_SECOND_PERSON = {"i am": "you are", "am i": "are you", "i was": "you were", "was i": "were you"}
_SECOND_PERSON |= {"i": "you", "me": "you", "my": "your", "mine": "yours", "you": "we", "your": "our"}
_PERSON = re.compile(rf"\b(?:{'|'.join(_SECOND_PERSON)})\b")
_PRONOUNS = vocabulary("you we it they he she there this that")
_CLAUSE = re.compile(r"[;:] |,? (?:and|but|so|because) |, (?=[a-z]+ i\b)")
# With one of these, the user is stating a rule or a wish, or repeating what somebody said.
_BEYOND_OWN_CASE = vocabulary(
    """can could may might must shall should will would entitled eligible allowed permitted qualify
    qualifies covered owed due free refundable returnable guaranteed approved promised told said says heard
    read know think believe understand policy rule right get if until within"""
)


@dataclass(frozen=True, slots=True)
class Conversation:
    question: str
    earlier: str
    """The exchange before the question, which a follow-up such as "And abroad?" leans on."""
    user_words: frozenset[str]
    user_stems: frozenset[str]
    own_case: tuple[str, ...]
    """The user's statements about themselves, in the second person."""
    proposition: str
    """What a "Yes" would assert; empty unless the question asks for a yes or a no."""


def read_conversation(pack: Pack) -> Conversation:
    question = tidy(pack.question)
    said = [*(tidy(turn.content) for turn in pack.history if turn.role == "user"), question]
    everything = " ".join(said)
    return Conversation(
        question,
        " ".join(tidy(turn.content)[-_LONGEST:] for turn in pack.history[-2:]),
        frozenset(words(everything)),
        frozenset(stems(everything)),
        tuple(statement for text in said for statement in _own_case(text)),
        _proposition(question),
    )


def _turned(text: str) -> str:
    return _PERSON.sub(lambda found: _SECOND_PERSON[found[0]], text)


def _own_case(text: str) -> list[str]:
    clauses = [
        clause.strip(" .!")
        for sentence in sentences(text)
        for clause in _CLAUSE.split(spell_out(sentence))
        if not clause.endswith("?")
    ]
    return [
        piece.capitalize() + "."
        for clause in clauses
        if words(clause)[:1] in (["i"], ["my"]) and _BEYOND_OWN_CASE.isdisjoint(words(clause))
        for piece in windows(_turned(clause), _LONGEST)
    ]


def _proposition(question: str) -> str:
    """Turn "Can I pay later?" into "You can pay later."."""
    for sentence in reversed(sentences(question)):
        for clause in spell_out(sentence).split(", "):
            verb, _, rest = _turned(clause.strip(" ?.!")).partition(" ")
            if verb not in AUXILIARIES or not rest:
                continue
            subject, _, predicate = rest.partition(" ")
            if subject == "we" and words(predicate)[:1] in (["tell"], ["explain"], ["help"], ["know"]):
                continue
            # Where a longer subject ends is unknown, and the model reads it well without the verb.
            inverted = subject in _PRONOUNS and verb not in ("do", "does")
            return (f"{subject} {verb} {predicate}" if inverted else rest).capitalize() + "."
    return ""
