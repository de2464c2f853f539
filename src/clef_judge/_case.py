"""What a judge is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from clef_judge._blocks import Block
from clef_judge._evidence import Pack, digest

TASK_SCOPE = "global.task_scope"
CONSISTENCY = "global.internal_consistency"
COUNTEREVIDENCE = "global.counterevidence"
TURN = "turn.claims"

# The passing label is the first of each tuple.
BLOCK_LABELS = ("supported", "contradicted", "insufficient_evidence", "conflicting_evidence")
GLOBAL_LABELS = {
    TASK_SCOPE: ("pass", "fail", "declined"),
    CONSISTENCY: ("pass", "fail"),
    COUNTEREVIDENCE: ("pass", "fail"),
}
TURN_LABELS = ("no_claims", "claims")
PASSAGE_LABELS = ("relevant", "irrelevant")


@dataclass(frozen=True, slots=True)
class Case:
    """One judge call.

    | `kind` | Questions |
    |---|---|
    | `answer` | `block.N` for each block, and the three global checks |
    | `turn` | `turn.claims`: does this chat turn claim anything? |
    | `screen` | `passage.N` for each passage: does it bear on the question? |
    """

    kind: Literal["answer", "turn", "screen"]
    pack: Pack
    round_id: str
    draft: str = ""
    blocks: tuple[Block, ...] = ()
    binding: str = field(init=False)
    """Ties an assessment to this question, draft, evidence and round."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "binding", bind(self.pack, self.draft, self.round_id))

    @property
    def questions(self) -> dict[str, tuple[str, ...]]:
        """The labels of each question, the passing one first."""
        if self.kind == "turn":
            return {TURN: TURN_LABELS}
        if self.kind == "screen":
            return {f"passage.{index}": PASSAGE_LABELS for index in range(len(self.pack.passages))}
        return {f"block.{index}": BLOCK_LABELS for index in range(len(self.blocks))} | GLOBAL_LABELS


def bind(pack: Pack, draft: str, round_id: str) -> str:
    return digest(pack.question_sha256, pack.evidence_sha256, draft, round_id)


@dataclass(frozen=True, slots=True)
class Ruling:
    """A judge's answer to one question."""

    label: str
    """The most probable label."""
    probabilities: Mapping[str, float]
    sources: tuple[int, ...] = ()
    """For an uncited block, the positions (from 0) of the passages that back it, if the judge knows."""


@dataclass(frozen=True, slots=True)
class Assessment:
    """A judge's answers to a case. The gate validates them; a judge is not trusted to."""

    binding: str
    """The `binding` of the case that was judged."""
    rulings: Mapping[str, Ruling]
