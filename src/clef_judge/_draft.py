"""Turn what a writer returned, prose or structured, into text and blocks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError

from clef_judge import _limits as limits
from clef_judge._blocks import Block, cut, make_block
from clef_judge._errors import InputError
from clef_judge._evidence import Pack
from clef_judge._layout import LIST_SYNTAX, Layout
from clef_judge._markers import Marker, find_markers, positions_by_id, resolve


class CitedBlock(BaseModel):
    """One statement of an answer, with the passages that back it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    text: StrictStr = Field(description="One sentence or list item, without citation markers.")
    citations: list[StrictInt | StrictStr] = Field(
        default_factory=list, description="The numbers of the passages that back it."
    )


class CitedAnswer(BaseModel):
    """An answer as a list of cited statements."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    blocks: list[CitedBlock] = Field(description="The answer's statements, in order.")
    declined: bool = Field(default=False, description="True if the passages do not answer the question.")


DraftLike: TypeAlias = str | CitedAnswer | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Draft:
    text: str
    blocks: tuple[Block, ...] = ()
    declined: bool = False
    fault: str | None = None
    """The label of the schema check that it fails, if any."""
    structured: CitedAnswer | None = None
    """What `text` was rendered from, if it was not prose."""


def read_draft(written: DraftLike, pack: Pack) -> Draft:
    if isinstance(written, str):
        limits.refuse_past(limits.MAX_DRAFT_CHARS, len(written), "The draft")
        # A plain copy, since a subclass of str can carry other text in its attributes.
        text = written.encode("utf-8", "replace").decode()
        return Draft(text, cut(text, pack.passages)) if text == written else Draft(text, fault="invalid_text")
    if not isinstance(written, CitedAnswer | Mapping):
        raise InputError(f"A draft must be a string or a CitedAnswer, not {type(written).__name__}.")
    try:
        answer = CitedAnswer.model_validate(written)
    except ValidationError:
        return Draft("", fault="invalid_schema")
    return _render(answer, pack)


def _render(answer: CitedAnswer, pack: Pack) -> Draft:
    """Write the statements out with numeric markers, each one a block."""
    size = sum(len(block.text) + 4 * len(block.citations) + 1 for block in answer.blocks)
    limits.refuse_past(limits.MAX_DRAFT_CHARS, size, "The draft")
    ids = positions_by_id(pack.passages)
    parts: list[str] = []
    blocks: list[Block] = []
    length, fault, after_item = 0, None, False
    for statement in answer.blocks:
        text = statement.text.encode("utf-8", "replace").decode().strip()
        if not text:
            continue
        cited = [resolve(str(name).strip("[] "), ids, len(pack.passages)) for name in statement.citations]
        if not all(cited):
            fault = "unknown_citation"
        written = {source for marker in _markers_of(text, pack) for source in marker.sources}
        if missing := sorted({source for group in cited for source in group} - written):
            text += ("\n" if text.endswith(("```", "~~~")) else " ") + "".join(f"[{s + 1}]" for s in missing)
        syntax = LIST_SYNTAX.match(text)
        is_item = "\n" in text or text[0] == "|" or bool(syntax and syntax.end())
        part = ("" if not parts else "\n" if is_item or after_item else " ") + text
        block, start = make_block(text, 0, len(text), _markers_of(text, pack)), length + len(part) - len(text)
        blocks.append(replace(block, start=start, end=start + len(text)))
        parts.append(part)
        length, after_item = length + len(part), is_item
    return Draft("".join(parts), tuple(blocks), answer.declined, fault, answer)


def _markers_of(text: str, pack: Pack) -> list[Marker]:
    return find_markers(text, pack.passages, Layout(text).code)
