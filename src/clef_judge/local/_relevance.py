"""Whether text bears on the question."""

import math
from collections.abc import Sequence

from clef_judge.local._conversation import Conversation
from clef_judge.local._inference import Inference
from clef_judge.local._words import coverage, stem, stems, vocabulary, windows

# A request made only of these names no subject, so nothing can be off its subject.
_NO_SUBJECT = frozenset(
    map(
        stem,
        vocabulary(
            """summarize summarise summary explain describe tell say state write give brief briefly short text
            document source passage evidence article context following main key point fact claim true"""
        ),
    )
)
_FOLLOW_UP = 3
"""A question with at most this many content words is also read with the exchange before it."""
_WORD_WEIGHT = 0.25
_STEEPNESS = 25

ANSWERS = 0.24
"""The closeness at which an answer is as likely on the subject as off it."""
BEARS = 0.18
"""The same for a passage. It is lower, because dropping a useful passage costs more than keeping another."""


def relevance(
    texts: Sequence[str], conversation: Conversation, inference: Inference, midpoint: float
) -> float:
    """The probability that any of `texts` is on the question's subject."""
    subject = frozenset(stems(conversation.question)) - _NO_SUBJECT
    asked = windows(conversation.question, 600)
    if conversation.earlier and len(subject) <= _FOLLOW_UP:
        asked.append(f"{conversation.earlier} {asked[-1]}")
    elif not subject:
        return 1.0
    if not texts:
        return 0.0
    questions, answers = inference.embed(asked), inference.embed(texts)
    closeness = max(float(question @ answer) for question in questions for answer in answers)
    if subject:
        closeness += _WORD_WEIGHT * coverage(subject, frozenset(stems(" ".join(texts))))
    return 1 / (1 + math.exp(_STEEPNESS * (midpoint - closeness)))
