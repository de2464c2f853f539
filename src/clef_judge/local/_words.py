"""English words and sentences, as the selection and the checks in code see them."""

import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import sentencex
import snowballstemmer


def vocabulary(text: str) -> frozenset[str]:
    """Make a word list from running text."""
    return frozenset(text.split())


MODALS = vocabulary("can could may might must shall should will would")
AUXILIARIES = MODALS | vocabulary("am is are was were do does did has have had")
NEGATIONS = vocabulary("no not never none nothing nobody neither nor without non")
DETERMINERS = vocabulary("a an the this that these those my your his her its our their")
UNIVERSALS = vocabulary("all any every each anyone anybody everyone everybody anything everything")
PREPOSITIONS = vocabulary(
    """about above across after against along among around as at before behind below between by
    during for from in inside into like near of off on onto out over per since through throughout
    to toward towards under until up upon via with within"""
)
FUNCTION_WORDS = (
    AUXILIARIES
    | NEGATIONS
    | DETERMINERS
    | UNIVERSALS
    | PREPOSITIONS
    | vocabulary(
        """i me you he him she it we us they them mine yours ours theirs itself yourself
        themselves be been being having doing and or but so yet if unless because although though
        while whereas than then there here who whom whose which what when where why how whether
        some such both either other another also too very just only more most much many own same
        well however therefore thus additionally furthermore moreover finally overall please s"""
    )
)

ADDRESSEE = vocabulary("you your yours")

_BEFORE_A_VERB = AUXILIARIES | vocabulary("to we you not")
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
# Text taken from web pages and PDFs often loses the space after a full stop.
_GLUED = re.compile(r"(?<=[a-z)][a-z)][.!?])(?=[A-Z][a-zA-Z]{0,20}[ ,])")
_ABBREVIATION = re.compile(r"\W[a-z]{1,4}\.$")
_SIGNS = str.maketrans({"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2044": "/"})
_FRACTION_SIGN = re.compile("(?<=\\d)(?=[\u00bc-\u00be\u2150-\u215e])")
_TEMPERATURE = re.compile(r"(?<=\d) ?(?:°|degrees?) ?([FC])\b")
_SCALES = {"F": "Fahrenheit", "C": "Celsius"}
_CONTRACTIONS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "n't": " not",
    "'m": " am",
    "'re": " are",
    "'ll": " will",
    "'ve": " have",
    "'d": " would",
    "'s": " is",
}
_CONTRACTION = re.compile(
    r"(?:can't|cannot|won't|n't|'m|'re|'ll|'ve|'d"
    r"|(?:(?<=\bit)|(?<=that)|(?<=here)|(?<=what))'s)\b",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """Fold look-alike characters, the ways to write a temperature, and runs of white space."""
    folded = unicodedata.normalize("NFKC", _FRACTION_SIGN.sub(" ", text.replace("\u00ba", "\u00b0")))
    folded = _TEMPERATURE.sub(lambda found: f" degrees {_SCALES[found[1]]}", folded)
    return " ".join(folded.translate(_SIGNS).split())


def spell_out(text: str) -> str:
    """Lower-case a text and expand its contractions."""
    return _CONTRACTION.sub(lambda found: _CONTRACTIONS.get(found[0], found[0]), text.lower())


def words(text: str) -> list[str]:
    """Return the lower-case words and numbers of a text."""
    return _WORD.findall(spell_out(text))


@lru_cache(maxsize=65_536)
def stem(word: str) -> str:
    """Reduce a lower-case word to its stem."""
    # A stemmer keeps state while it works, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def windows(text: str, size: int) -> list[str]:
    """Cut a text into pieces of at most `size` characters, after punctuation or at a space if possible."""
    pieces, start = [], 0
    while len(text) - start > size:
        low, high = start + size // 2, start + size
        cuts = (text.rfind(mark, low, high) + 1 for mark in (". ", "; ", ", ", " "))
        end = next(filter(None, cuts), high)
        pieces.append(text[start:end].strip())
        start = end
    return [*pieces, text[start:].strip()]


def stems(text: str) -> list[str]:
    """Return the stems of the words that carry a text's content, in order."""
    return [stem(word) for word in words(text) if word not in FUNCTION_WORDS]


def coverage(part: frozenset[Hashable], whole: frozenset[Hashable]) -> float:
    """Return the share of `part` that is in `whole`; nothing is wholly covered."""
    return len(part & whole) / len(part) if part else 1.0


def modified_nouns(spoken: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The stems of pairs like "unopened items", as far as that can be told without a tagger."""
    for before, (modifier, noun) in zip(["", *spoken], pairwise(spoken), strict=False):
        plain = modifier.isalpha() and noun.isalpha() and FUNCTION_WORDS.isdisjoint((modifier, noun))
        inflected = modifier.endswith(("s", "ly")) and not modifier.endswith("ss")
        if plain and not inflected and before not in _BEFORE_A_VERB:
            yield stem(modifier), stem(noun)


def sentences(text: str) -> list[str]:
    """Cut one line of prose into its sentences."""
    found: list[list[str]] = []
    for piece in filter(None, map(str.strip, sentencex.segment("en", _GLUED.sub(" ", text)))):
        if found and piece[0].islower() and _ABBREVIATION.search(found[-1][-1][-6:]):
            found[-1].append(piece)  # "2 tsp. of oil"
        else:
            found.append([piece])
    return [" ".join(pieces) for pieces in found]
