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
_ADDRESS = re.compile(r"://|\w@\w|^www\.|\w\.(?:com|org|net|gov|edu|io|example)\b")
_CODE = re.compile(r"[A-Z]{2,}+-?\d[A-Z\d-]*+")
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]{2,}+|(?<=\bof )[A-Z]{3,}+")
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
        self._addresses: dict[int, set[str]] = defaultdict(set)
        self._openings: dict[int, set[str]] = defaultdict(set)
        for sentence in library.sentences:
            self._figures[sentence.source].update(figures(sentence.text))
            self._addresses[sentence.source].update(_addresses(sentence.text))
            self._openings[sentence.source].update(word[:5] for word in words(sentence.text))

    def new_figures(self, study: Study) -> list[Figure]:
        """Figures that the sources lack, or have only with another unit."""
        known = [figure for source in study.sources for figure in self._figures[source]]
        said = (figure for figure in figures(study.claim.hypothesis) if figure.exact)
        return [figure for figure in said if not any(map(figure.equals, known))]

    def new_addresses(self, study: Study) -> list[str]:
        """Links, e-mail addresses, codes and foreign words, which are right only if they are exact."""
        return [
            address
            for address in _addresses(study.claim.text)
            if not any(address in self._addresses[source] for source in study.sources)
        ]

    def new_names(self, study: Study) -> list[str]:
        """Capitalised words that are in neither the sources nor the user's words, in any form."""
        text = study.claim.text
        found = {name.lower() for name in _NAME.findall(text)} - FUNCTION_WORDS
        if 2 * len(found) > len(stems(text)) + 1:
            found &= _DATES  # A title, in which capitals mean nothing.
        return [
            name
            for name in sorted(found)
            if stem(name) not in self._conversation.user_stems
            and not self._library.holds(stem(name), study.sources)
            and not any(self._spelt_like(name, source) for source in study.sources)
        ]

    def _spelt_like(self, name: str, source: int) -> bool:
        return (
            name[: 3 if name in _DATES else 5] in self._openings[source] or name[:5] in self._openings[source]
        )


def _addresses(text: str) -> Iterator[str]:
    yield from foreign_words(text)
    for piece in _PIECE.findall(text):
        bare = piece.strip(".,;:!?*/")
        if _ADDRESS.search(bare.lower()) or _CODE.fullmatch(bare):
            yield bare.lower().removeprefix("mailto:").split("://")[-1].removeprefix("www.")
