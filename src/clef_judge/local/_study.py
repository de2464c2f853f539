"""Set each claim beside its evidence, and have the NLI model read the two."""

from collections.abc import Sequence
from dataclasses import dataclass

from clef_judge._blocks import Block
from clef_judge.local._claims import Claim
from clef_judge.local._inference import Inference, Reading
from clef_judge.local._selection import Library, Match, Sentence


@dataclass(frozen=True, slots=True)
class Study:
    claim: Claim
    sources: frozenset[int]
    """What may back the claim."""
    matches: Sequence[Match]
    """The closest sentences of `sources`, best first."""
    premise: Sequence[Sentence]
    reading: Reading


def study(
    claims: Sequence[Claim], blocks: Sequence[Block], library: Library, inference: Inference
) -> list[Study]:
    """One pair a claim, all read in one batch."""
    prepared = []
    for claim in claims:
        sources = library.sources_for(claim.hypothesis, blocks[claim.block].sources)
        matches = library.search(claim.hypothesis, sources)
        prepared.append((claim, sources, matches, library.premise(claim.hypothesis, matches)))
    readings = inference.read([(join(premise), claim.hypothesis) for claim, _, _, premise in prepared])
    return [Study(*parts, reading) for parts, reading in zip(prepared, readings, strict=True)]


def join(sentences: Sequence[Sentence]) -> str:
    return " ".join(s.text if s.text[-1] in '.!?:;,|"' else f"{s.text}." for s in sentences)
