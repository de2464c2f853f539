"""How much of a claim's wording its sources have, and whether they have it in one place."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from clef_judge.local._conversation import Conversation
from clef_judge.local._selection import Library
from clef_judge.local._words import stems

# With these an answer speaks of itself and of its sources. They add no fact, though the evidence lacks them.
ABOUT_THE_TEXT = frozenset(
    stems(
        """passage source context article answer question summary summarize summarise step following
        mentioned listed information details brief described outlined"""
    )
)
_IDLE = ABOUT_THE_TEXT | frozenset(
    stems(
        "include involve consist various several based according example instance degrees fahrenheit celsius"
    )
)
"""Those, words that only link, and units that the check of figures sees to."""
_NEAR = 8
"""In content words."""
_ASKED = -3
"""The source of the question's words."""


def substance(text: str) -> list[str]:
    """The stems that say something about the world, in order."""
    return [stem for stem in stems(text) if stem not in _IDLE]


class Wording:
    """Where each word of the evidence and the question stands."""

    def __init__(self, library: Library, conversation: Conversation) -> None:
        self._library = library
        self._conversation = conversation
        self._places: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        texts = [(sentence.source, sentence.text) for sentence in library.sentences]
        texts.append((_ASKED, conversation.question))
        said = ((source, stem) for source, text in texts for stem in substance(text))
        for place, (source, stem) in enumerate(said):
            self._places[stem][source].append(place)

    def novel(self, claimed: Iterable[str], sources: frozenset[int]) -> set[str]:
        """The stems that neither `sources` nor the user has."""
        unsaid = set(claimed) - self._conversation.user_stems
        return {stem for stem in unsaid if not self._library.holds(stem, sources)}

    def are_near(self, first: str, second: str, sources: frozenset[int]) -> bool:
        """Whether two stems stand close together in the question or in one of `sources`."""
        one, other = self._places.get(first, {}), self._places.get(second, {})
        shared = one.keys() & other.keys() & {*sources, _ASKED}
        return any(_meet(*sorted((one[source], other[source]), key=len)) for source in shared)


def _meet(few: list[int], many: list[int]) -> bool:
    return any(bisect_left(many, at - _NEAR) < bisect_left(many, at + _NEAR + 1) for at in few)
