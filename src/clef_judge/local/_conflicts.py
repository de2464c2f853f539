"""Whether two sentences disagree.

The NLI model calls any two parallel sentences contradictory, even "Standard post takes 5 days" and "Express
post takes 2 days". So a contradiction counts only between sentences shown to be about the same thing: they
must agree once their figures are levelled or their negation removed, or share their whole subject.
"""

import re
from collections.abc import Sequence

from clef_judge.local._figures import UNIT_WORDS, figures, level_figures
from clef_judge.local._inference import Inference, Pair
from clef_judge.local._words import (
    AUXILIARIES,
    NEGATIONS,
    modified_nouns,
    spell_out,
    stem,
    stems,
    vocabulary,
    words,
)

RELATED = 0.55
"""Sentences less alike than this are taken to be about different things."""

_NEGATION = re.compile(r"\b(?:(?:do|does|did) not|no longer|not|never|no|non)\b[ -]?")
_NO_TOPIC = frozenset(map(stem, {*UNIT_WORDS, "let"}))
_CONDITIONAL = vocabulary("if unless when except otherwise before after until during")
_ONE_OF_MANY = vocabulary("also include includes including another other some may might can could or")
_STATING = AUXILIARIES | vocabulary("costs cost takes take opens closes lies pays pay go goes")
_CONTRAST = re.compile(
    r"\b(?:however|but|while|whereas|although|though|another|other|others|older|newer|earlier|previously"
    r"|conflict\w*|disagree\w*|differ\w*|vary|varies|alternatively|either|depending|according to"
    r"|(?:passage|source|document) \d)\b"
)


def disagreement(pairs: Sequence[Pair], inference: Inference) -> list[float]:
    """For each pair of sentences, how strongly they disagree, from 0 to 1."""
    tests = {index: test for index, pair in enumerate(pairs) if (test := _test_for(*pair))}
    opposed = inference.read([pairs[index] for index in tests])
    strengths = [0.0] * len(pairs)
    for (index, (first, second, levelled)), reading in zip(tests.items(), opposed, strict=True):
        if reading.contradiction < 0.5:
            continue
        if levelled:
            confirmed = max(r.entailment for r in inference.read([(first, second), (second, first)]))
        else:
            confirmed = inference.read([(second, first)])[0].contradiction
        # The power keeps a hesitant model from failing an answer.
        strengths[index] = reading.contradiction**2 * confirmed**4
    return strengths


def admits_conflict(draft: str) -> bool:
    """Whether a draft sets two versions side by side, as opposed to asserting both."""
    return bool(_CONTRAST.search(draft.lower()))


def _test_for(first: str, second: str) -> tuple[str, str, bool] | None:
    """The pair that confirms a contradiction and whether it was levelled, or `None` if there can be none."""
    flat = level_figures(first), level_figures(second)
    one, other = (frozenset(filter(str.isalpha, stems(text))) - _NO_TOPIC for text in flat)
    shared = len(one & other)
    if not shared or 2 * shared < min(len(one), len(other)) or 3 * shared < max(len(one), len(other)):
        return None
    if _about_different_things(*flat):
        return None
    if NEGATIONS.isdisjoint(words(first)) != NEGATIONS.isdisjoint(words(second)):
        return _NEGATION.sub("", flat[0]), _NEGATION.sub("", flat[1]), True
    mine, theirs = ([figure for figure in figures(text) if figure.exact] for text in (first, second))
    if mine and theirs:
        differ = all(
            any(not any(map(figure.equals, right)) for figure in left)
            for left, right in ((mine, theirs), (theirs, mine))
        )
        if differ:
            return *flat, True
    if ":" in first and first.partition(":")[0] == second.partition(":")[0]:
        return None  # Two items of one list.
    subject = _subject(first)
    alike = one != other and len(one - other) <= 2 and len(other - one) <= 2
    if (
        alike
        and subject
        and subject == _subject(second)
        and _ONE_OF_MANY.isdisjoint(words(f"{first} {second}"))
    ):
        return first, second, False
    return None


def _about_different_things(first: str, second: str) -> bool:
    """Whether one sentence is about a special case: "sale items" against "items", or an "if"."""
    for text, rival in ((first, second), (second, first)):
        spoken, known = words(text), frozenset(stems(rival))
        if not _CONDITIONAL.isdisjoint(spoken) and not frozenset(stems(text)) <= known:
            return True
        if any(noun in known and modifier not in known for modifier, noun in modified_nouns(spoken)):
            return True
    return False


def _subject(text: str) -> list[str]:
    spoken = words(spell_out(text))
    verb = next((at for at, word in enumerate(spoken[:8]) if word in _STATING), 0)
    return stems(" ".join(spoken[:verb]))
