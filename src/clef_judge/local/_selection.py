"""Cut the evidence into sentences, and choose the few that each claim is judged against."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from clef_judge._evidence import Pack
from clef_judge._layout import LIST_SYNTAX
from clef_judge.local._conversation import Conversation
from clef_judge.local._inference import Inference
from clef_judge.local._words import ADDRESSEE, sentences, stems, tidy, vocabulary, windows, words

FACT = -1
USER = -2

_LONGEST = 320
"""In characters. A longer sentence is read in pieces."""
_PREMISE = 520
_MOST_SENTENCES = 4
_SHORTLIST = 40
"""How many sentences, the closest in words, are compared with a claim in meaning too."""
_LEANING = vocabulary("it its they their them this these those he she his her such otherwise then")


@dataclass(frozen=True, slots=True)
class Sentence:
    position: int
    source: int
    """The position of its passage, or `FACT` or `USER`."""
    text: str
    stems: frozenset[str]
    parent: int | None
    """The position of its lead-in, heading or table header, or of the sentence that its pronoun needs."""


@dataclass(frozen=True, slots=True)
class Match:
    sentence: Sentence
    overlap: float
    """The share of the claim's words in the sentence, rare words counting more."""
    similarity: float

    @property
    def score(self) -> float:
        return self.overlap + self.similarity

    @property
    def is_restated(self) -> bool:
        """Whether the claim says little that this sentence does not."""
        return self.overlap >= 0.8


class Library:
    """Every sentence that may back a claim, indexed by its words."""

    def __init__(self, pack: Pack, conversation: Conversation, inference: Inference) -> None:
        self._inference = inference
        self.sentences: list[Sentence] = []
        texts = [(source, passage.text) for source, passage in enumerate(pack.passages)]
        texts += [(FACT, fact) for fact in pack.facts] + [(USER, said) for said in conversation.own_case]
        for source, text in texts:
            inference.checkpoint()
            self.sentences += _cut(text, source, len(self.sentences))
        self._holding: dict[str, list[Sentence]] = defaultdict(list)
        for sentence in self.sentences:
            for stem in sentence.stems:
                self._holding[stem].append(sentence)

    def sources_for(self, text: str, cited: Collection[int] = ()) -> frozenset[int]:
        """What may back `text`: its citations or else every passage, the facts, and the user's own case."""
        passages = cited or {sentence.source for sentence in self.sentences if sentence.source >= 0}
        return frozenset({*passages, FACT} if ADDRESSEE.isdisjoint(words(text)) else {*passages, FACT, USER})

    def holds(self, stem: str, sources: frozenset[int]) -> bool:
        return any(sentence.source in sources for sentence in self._holding.get(stem, ()))

    def search(self, text: str, sources: frozenset[int], focus: str = "") -> list[Match]:
        """The sentences of `sources` that are closest to `text`, and above all to its `focus`, best first."""
        self._inference.checkpoint()
        weights = self._weights(text, focus)
        shared: dict[int, float] = defaultdict(float)
        for stem, weight in weights.items():
            for sentence in self._holding.get(stem, ()):
                shared[sentence.position] += weight
        allowed = (sentence for sentence in self.sentences if sentence.source in sources)
        shortlist = heapq.nlargest(_SHORTLIST, allowed, key=lambda found: shared.get(found.position, 0))
        wanted, *vectors = self._inference.embed([text, *(sentence.text for sentence in shortlist)])
        total = sum(weights.values()) or 1
        matches = [
            Match(sentence, shared[sentence.position] / total, float(wanted @ vector))
            for sentence, vector in zip(shortlist, vectors, strict=True)
        ]
        return sorted(matches, key=lambda match: -match.score)

    def premise(self, text: str, matches: Sequence[Match], focus: str) -> list[Sentence]:
        """The best match, and those that add most of what it lacks, in the order of the evidence."""
        weights = self._weights(text, focus)
        total = sum(weights.values()) or 1
        chosen: dict[int, Sentence] = {}
        left = list(matches)

        def gain(match: Match) -> float:
            return sum(weight for stem, weight in weights.items() if stem in match.sentence.stems) / total

        # Given "Shipping is free" beside a sentence on returns, the model agrees that "Returns are free".
        for _ in range(_MOST_SENTENCES if len(weights) > 2 else 1):
            room = _PREMISE - sum(len(sentence.text) for sentence in chosen.values())
            left = [m for m in left if m.sentence.position not in chosen and len(m.sentence.text) <= room]
            if chosen:
                # With nothing new in words, a sentence may still say the rest in other words.
                rephrases = bool(weights) and len(chosen) == 1
                known = frozenset().union(*(sentence.stems for sentence in chosen.values()))
                left = [m for m in left if not m.sentence.stems <= known]
                left = [m for m in left if gain(m) or (rephrases and m.similarity > 0.4)]
            if not left:
                break
            best = max(left, key=lambda match: gain(match) + match.similarity * (0.5 if chosen else 1))
            for sentence in self.with_parent(best.sentence):
                chosen[sentence.position] = sentence
                weights = {stem: weight for stem, weight in weights.items() if stem not in sentence.stems}
        if not ADDRESSEE.isdisjoint(words(text)):
            # Whether a rule applies to "you" depends on who you are, in words that the claim need not share.
            about = next((match.sentence for match in matches if match.sentence.source == FACT), None)
            chosen |= {about.position: about} if about else {}
        return [chosen[position] for position in sorted(chosen)]

    def with_parent(self, sentence: Sentence) -> list[Sentence]:
        return [sentence] if sentence.parent is None else [self.sentences[sentence.parent], sentence]

    def _weights(self, text: str, focus: str) -> dict[str, float]:
        """Rare words count more. So do an item's own, or its lead-in would choose the evidence."""
        own = frozenset(stems(focus))
        return {
            stem: math.log(1 + (len(self.sentences) + 1) / (len(self._holding.get(stem, ())) + 1))
            * (3 if stem in own else 1)
            for stem in stems(text)
        }


def _cut(text: str, source: int, position: int) -> Iterator[Sentence]:
    lead: int | None = None
    seen: set[tuple[str, int | None]] = set()
    for line in _unwrapped(text):
        syntax = LIST_SYNTAX.match(line)
        body = tidy(line[syntax.end() if syntax else 0 :]).replace("**", "")
        in_table = body.startswith("|")
        introduces = body.endswith(":") or line.startswith("#")
        for number, whole in enumerate(sentences(body)):
            for part, piece in enumerate(windows(whole, _LONGEST)):
                if not (spoken := words(piece)) or (piece, lead) in seen:
                    continue
                seen.add((piece, lead))
                leans = len(seen) > 1 and (part > 0 or spoken[0] in _LEANING)
                parent = position - 1 if leans else None if introduces or number > 1 else lead
                yield Sentence(position, source, piece, frozenset(stems(piece)), parent)
                position += 1
        if seen and (introduces or (in_table and lead is None)):
            lead = position - 1
        elif body.endswith(".") and not (syntax and syntax.end()):
            lead = None


def _unwrapped(text: str) -> list[str]:
    """The lines of a text, with those joined that only wrap a sentence."""
    lines: list[list[str]] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if lines and line[0].islower() and lines[-1][-1][-1] not in ".:!?":
            lines[-1].append(line)
        else:
            lines.append([line])
    return [" ".join(parts) for parts in lines]
