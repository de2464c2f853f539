"""Write a claim and its evidence out so that the NLI model is not misled by their form."""

import re
from collections.abc import Sequence

from clef_judge.local._figures import figures
from clef_judge.local._inference import Pair
from clef_judge.local._selection import Sentence

# The tokenizer cuts "165°F" into "16" and "5°", and "€125" into "€1" and "25": other numbers.
_SIGN_BY_DIGIT = re.compile(r"(?<=\d)(?=°)|(?<=[€£])(?=\d)")
# What is left of a numbered list once its lines have been run together: "... rinse.2 Dry the pan".
_LIST_NUMBER = re.compile(r"(?:^|(?<=[a-z)][.!?]))(?: ?(?:(?i:step) )?\d{1,2}[.:)]? )++(?=[A-Z])")
_NUMBER = re.compile(r"\d+")
_BULLET = re.compile("[•·▪◊►] ?")


def join(sentences: Sequence[Sentence]) -> str:
    return " ".join(_ended(sentence.text) for sentence in sentences)


def legible(premise: Sequence[Sentence], claim: str) -> Pair:
    """The pair that the model reads. It takes any number that only one side has for a contradiction."""
    claimed = frozenset(figure.value for figure in figures(claim))

    def unless_claimed(found: re.Match[str]) -> str:
        return " " if claimed.isdisjoint(map(int, _NUMBER.findall(found[0]))) else found[0]

    texts = (_LIST_NUMBER.sub(unless_claimed, _BULLET.sub("", s.text)).strip() for s in premise)
    evidence = " ".join(dict.fromkeys(map(_ended, texts)))
    return _SIGN_BY_DIGIT.sub(" ", evidence), _SIGN_BY_DIGIT.sub(" ", _ended(claim[:1].upper() + claim[1:]))


def _ended(sentence: str) -> str:
    return sentence if sentence.endswith(tuple('.!?:;,|"')) else f"{sentence}."
