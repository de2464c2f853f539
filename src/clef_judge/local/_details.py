"""Details that the NLI model reads loosely and code can compare exactly: figures, names and addresses."""

import re
from collections import defaultdict
from collections.abc import Iterator

from clef_judge.local._conversation import Conversation
from clef_judge.local._figures import Figure, figures
from clef_judge.local._script import foreign_words
from clef_judge.local._selection import Library
from clef_judge.local._study import Study
from clef_judge.local._words import FUNCTION_WORDS, stem, stems, vocabulary, words

_PIECE = re.compile(r"""[^\s()\[\]<>"'`|]++""")
_ADDRESS = re.compile(r"://|\w@\w|^www\.|\w\.(?:com?|org|net|gov|edu|io|app|dev|example)\b|\.[a-z]{2,6}/")
_CODE = re.compile(r"[A-Z]{2,}+-?\d[A-Z\d-]*+")
NAME = re.compile(r"(?<=[\w,] )(?!Fahrenheit|Celsius)[A-Z][a-z]\w++(?: [A-Z][a-z]\w++)*+")
_ACRONYM = re.compile(r"\b[A-Z]{3,6}(?=s?\b(?!:))")
_STRESSED = FUNCTION_WORDS | vocabulary("first last next now always again stop note asap")
_LIMITING = vocabulary("within to over under above below least most than is are costs takes have get")
_DATES = vocabulary(
    """january february march april june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday"""
)


class Details:
    """Finds the details of a claim that none of its sources holds."""

    def __init__(self, library: Library, conversation: Conversation) -> None:
        self._library = library
        self._conversation = conversation
        self._figures: dict[int, set[Figure]] = defaultdict(set)
        self._asked = set(figures(conversation.question))
        self._addresses: dict[int, set[str]] = defaultdict(set)
        self._openings: dict[int, set[str]] = defaultdict(set)
        self._initials: dict[int, list[str]] = defaultdict(list)
        for sentence in library.sentences:
            self._initials[sentence.source].append(_initials(words(sentence.text)))
            self._figures[sentence.source].update(figures(sentence.text))
            self._addresses[sentence.source].update(_addresses(sentence.text))
            self._openings[sentence.source].update(word[:5] for word in words(sentence.text))

    def new_figures(self, study: Study) -> list[Figure]:
        """Figures that the sources lack, or have only with another unit."""
        known = {figure for source in study.sources for figure in self._figures[source]}
        return [
            figure
            for figure in figures(study.claim.hypothesis)
            if figure.exact
            and not self._is_the_users(figure)
            and not any(figure.equals(other) or figure.converts(other) for other in known)
        ]

    def _is_the_users(self, figure: Figure) -> bool:
        """Whether a figure names the user's case ("Windows 10", "a $70 order") and sets no limit."""
        return figure.before not in _LIMITING and any(
            figure.equals(given) and (given.before == figure.before or given.after == figure.after)
            for given in self._asked
        )

    def new_addresses(self, study: Study) -> list[str]:
        """Links, e-mail addresses, codes and foreign words, which are right only if they are exact."""
        return [
            address
            for address in _addresses(study.claim.text)
            if not any(address in self._addresses[source] for source in study.sources)
        ]

    def new_names(self, study: Study) -> list[str]:
        """Dates' names, and runs of capitalised words that the sources and the user lack."""
        text = study.claim.text
        names = [[word for word in words(name) if word not in FUNCTION_WORDS] for name in NAME.findall(text)]
        if 2 * sum(map(len, names)) > len(stems(text)) + 1:
            names = [[word] for name in names for word in name if word in _DATES]  # A title's capitals.
        # "NIH" backs "National Institutes of Health".
        forms = (name + [_initials(name)] * (len(name) > 2) for name in names if name)
        return [" ".join(name) for name in forms if not any(self._knows(word, study) for word in name)]

    def has_a_new_acronym(self, study: Study) -> bool:
        """The model takes any acronym for any other, so one that the sources lack is a new name."""
        text = study.claim.text
        short = set() if text.isupper() else set(map(str.lower, _ACRONYM.findall(text))) - _STRESSED
        return not all(self._knows(word, study) or self._is_spelt_out(word, study) for word in short)

    def _is_spelt_out(self, acronym: str, study: Study) -> bool:
        """Whether its letters open a run of words, or stand apart as in "U.S.A."."""
        runs = (run for source in study.sources for run in self._initials[source])
        return any(acronym in run for run in runs)

    def _knows(self, name: str, study: Study) -> bool:
        # The opening is enough, since "Canada" backs "Canadian" and "Sept" backs "September".
        openings = {name[:5], name[:4], name[:3]} if name in _DATES else {name[:5]}
        return (
            stem(name) in self._conversation.user_stems
            or self._library.holds(stem(name), study.sources)
            or any(not openings.isdisjoint(self._openings[source]) for source in study.sources)
        )


def _initials(spoken: list[str]) -> str:
    return "".join(word[0] for word in spoken if len(word) == 1 or word not in FUNCTION_WORDS)


def _addresses(text: str) -> Iterator[str]:
    yield from foreign_words(text)
    for piece in _PIECE.findall(text):
        bare = piece.strip(".,;:!?*/")
        if _ADDRESS.search(bare.lower()) or _CODE.fullmatch(bare):
            yield bare.lower().removeprefix("mailto:").split("://")[-1].removeprefix("www.")
