"""Set each claim beside its evidence, and have the NLI model read the two."""

from collections.abc import Sequence
from dataclasses import dataclass

from clef_judge._blocks import Block
from clef_judge.local._claims import Claim
from clef_judge.local._inference import Inference, Reading
from clef_judge.local._legible import legible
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

    @property
    def closest(self) -> str:
        return self.matches[0].sentence.text if self.matches else ""


def study(
    claims: Sequence[Claim], blocks: Sequence[Block], library: Library, inference: Inference
) -> list[Study]:
    """One pair a claim, all read in one batch."""
    prepared = []
    for claim in claims:
        sources = library.sources_for(claim.hypothesis, blocks[claim.block].sources)
        matches = library.search(claim.hypothesis, sources, claim.text)
        prepared.append((claim, sources, matches, library.premise(claim.hypothesis, matches, claim.text)))
    readings = inference.read([legible(premise, claim.hypothesis) for claim, _, _, premise in prepared])
    return [Study(*parts, reading) for parts, reading in zip(prepared, readings, strict=True)]
