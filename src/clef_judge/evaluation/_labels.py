"""Labelled answers, and the file that holds them."""

import ast
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clef_judge._draft import CitedAnswer, read_draft
from clef_judge._errors import InputError, Reason
from clef_judge._evidence import Pack, digest, freeze
from clef_judge._settings import Repair
from clef_judge.evaluation._records import Record, read_records

_REQUIRED = ("question", "evidence", "answer", "grounded")
_COLUMNS = (
    *_REQUIRED,
    *("id", "group", "history", "facts", "refusal", "synthetic", "spans"),
    *("repair", "repaired_answer", "repaired_grounded", "replay"),
)
# A spreadsheet saves TRUE and FALSE in its own language.
_YES = {"true", "t", "yes", "y", "1", "1.0", "1,0", "wahr", "vrai", "verdadero", "vero", "waar"}
_NO = {"false", "f", "no", "n", "0", "0.0", "0,0", "falsch", "faux", "falso", "onwaar"}
_REPAIRS: dict[str, Repair] = {"rewrite": "rewrite", "prune": "prune", "off": "off"}
# "[1] Returns are free" is a passage, while these can only be meant as lists.
_LIST_START = re.compile(r"""\s*+\[\s*+["'“‘{(\[\]]""")
# In `evidence`, any other object is a passage that happens to be JSON.
_OBJECT_START = {"evidence": re.compile(r'\s*+\{\s*+"(?:(?:text|id|version)"\s*+:|[^"]*+",)')}
_ANY_OBJECT = re.compile(r'\s*+\{\s*+"')
_SPREADSHEET_ERRORS = ("#NAME?", "#VALUE!", "#REF!", "#ERROR!", "Err:510")


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    """One first draft, what it was written from, and its label."""

    id: str
    group: str | None = None
    question: str
    evidence: Sequence[Any]
    history: Sequence[Any] = ()
    facts: Any = ()
    answer: str
    grounded: bool
    spans: tuple[tuple[int, int], ...] = ()
    """The parts of `answer` that are labelled as unsupported."""
    refusal: bool | None = None
    repair: Repair | None = None
    repaired_answer: str | None = None
    repaired_grounded: bool | None = None
    synthetic: str | None = None
    """The kind of mutation that made it, if no writer did."""
    structured: CitedAnswer | None = None
    """What `answer` was rendered from, if the writer did not give prose."""
    repaired_structured: CitedAnswer | None = None
    conversational: bool = False

    @property
    def content_sha256(self) -> str:
        """Of what the judge reads, so neither a label nor the file's format changes it."""
        return digest(self.question, json.dumps([self.evidence, self.history, self.facts]), self.answer)


@dataclass(frozen=True, slots=True)
class LabelFile:
    name: str
    sha256: str
    examples: tuple[Example, ...]

    @property
    def repair(self) -> Repair:
        """The repair that the rows' runs used: `off` unless they name exactly one other."""
        used = {e.repair or ("rewrite" if e.repaired_answer else "off") for e in self.examples} - {"off"}
        return _REPAIRS[used.pop()] if len(used) == 1 else "off"


def read_labels(path: str | os.PathLike[str]) -> LabelFile:
    """Read a CSV or JSON Lines label file, or raise `InputError` naming the row and the cause."""
    try:
        content = Path(path).read_bytes()
        examples = _examples(read_records(content, _COLUMNS, _REQUIRED))
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(path)}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None
    return LabelFile(Path(path).name, hashlib.sha256(content).hexdigest(), examples)


def lottery(examples: Sequence[Example], seed: int) -> list[str]:
    """A random ticket for each example, which depends on neither its label nor the order of the rows."""
    seen: Counter[str] = Counter()
    tickets = []
    for example in examples:
        content = digest(example.group or "", example.content_sha256)
        seen[content] += 1
        tickets.append(digest(str(seed), content, str(seen[content])))
    return tickets


def group_numbers(examples: Sequence[Example]) -> list[int]:
    """Each example's group, from 0. An example without one is its own group."""
    numbers: dict[str | int, int] = {}
    names = [" ".join((example.group or "").casefold().split()) for example in examples]
    return [numbers.setdefault(name or index, len(numbers)) for index, name in enumerate(names)]


def _examples(records: Sequence[Record]) -> tuple[Example, ...]:
    if not records:
        raise InputError("it has no rows.")
    unlabelled = sum(_is_blank(record.fields.get("grounded")) for record in records)
    examples: list[Example] = []
    places: dict[tuple[str, str], str] = {}
    for place, fields in records:
        try:
            if _is_blank(fields.get("grounded")):
                raise InputError(
                    f"'grounded' is empty ({unlabelled:,} of {len(records):,} rows have no label). "
                    "Write true or false, or delete the row."
                )
            example = _example(fields, place)
            # As when two exports are joined. Counted twice, it would overstate the evidence.
            if (first := places.setdefault((example.id, example.content_sha256), place)) != place:
                raise InputError(f"it repeats {first}, id included. Delete one.")
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        examples.append(example)
    return tuple(examples)


def _example(fields: dict[str, Any], place: str) -> Example:
    if _is_blank(fields.get("evidence")):
        raise InputError("'evidence' is empty. Write [] if the writer saw none.")
    if fields.get("answer") is None:
        raise InputError("'answer' is missing.")
    repair = _text(fields, "repair").strip().casefold()
    if repair and repair not in _REPAIRS:
        raise InputError("'repair' must be rewrite, prune, off or empty.")
    facts = _list(fields, "facts")
    answer, repaired = _text(fields, "answer"), _text(fields, "repaired_answer")
    example = Example(
        id=_text(fields, "id").strip() or place,
        group=_text(fields, "group").strip() or None,
        question=_text(fields, "question"),
        evidence=_list(fields, "evidence"),
        history=_list(fields, "history"),
        facts=facts[0] if len(facts) == 1 and isinstance(facts[0], dict) else facts,
        answer=answer,
        grounded=bool(_flag(fields, "grounded")),
        spans=_spans(fields, len(answer)),
        refusal=_flag(fields, "refusal"),
        repair=_REPAIRS.get(repair),
        repaired_answer=repaired if repaired.strip() else None,
        repaired_grounded=_flag(fields, "repaired_grounded"),
        synthetic="from_file" if _flag(fields, "synthetic") else None,
    )
    try:
        pack = freeze(example.question, example.evidence, example.history, example.facts)
        return _as_it_ran(example, pack, _list(fields, "replay"))
    except InputError as error:
        if error.reason is not Reason.TOO_LARGE:  # That is no fault of the file: a live run is refused too.
            raise
    return example


def _as_it_ran(example: Example, pack: Pack, replay: list[Any]) -> Example:
    """Prose is cut into other blocks than a structured draft has, and so gets other verdicts."""
    if not replay:
        return example
    if len(replay) > 1 or not isinstance(given := replay[0], dict):
        raise InputError("'replay' must stay as it was exported.")
    drafts = []
    for name, text in (("answer", example.answer), ("repaired_answer", example.repaired_answer)):
        draft = read_draft(given[name], pack) if given.get(name) else None
        if draft and draft.text.split() != (text or "").split():
            raise InputError(f"'{name}' differs from its copy in 'replay'. Undo the edit, or empty 'replay'.")
        drafts.append(draft.structured if draft else None)
    conversational = given.get("conversational") is True
    return replace(
        example, structured=drafts[0], repaired_structured=drafts[1], conversational=conversational
    )


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _text(fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    if isinstance(value, bool | list | dict):
        raise InputError(f"'{name}' must be text, not {type(value).__name__}.")
    if value in _SPREADSHEET_ERRORS:
        raise InputError(f"'{name}' is {value}: a spreadsheet ran it as a formula. Restore its text.")
    return "" if value is None else str(value)


def _flag(fields: dict[str, Any], name: str) -> bool | None:
    if _is_blank(value := fields.get(name)):
        return None
    if (word := str(value).strip().casefold()) not in _YES | _NO:
        raise InputError(f"'{name}' is {word[:20]!r}. Write true or false (or yes or no, or 1 or 0).")
    return word in _YES


def _list(fields: dict[str, Any], name: str) -> list[Any]:
    if _is_blank(value := fields.get(name)):
        return []
    if isinstance(value, str) and _LIST_START.match(value):
        value = _parse_list(value.strip(), name)
    elif isinstance(value, str) and _OBJECT_START.get(name, _ANY_OBJECT).match(value):
        parsed = _parse_list(value.strip(), name)
        value = parsed if name != "evidence" or (isinstance(parsed, dict) and "text" in parsed) else value
    return value if isinstance(value, list) else [value]


def _parse_list(cell: str, name: str) -> Any:
    try:
        return json.loads(cell, strict=False)
    except (ValueError, RecursionError):
        pass
    # pandas writes a list as Python does. NumPy omits the commas, and Python would join those passages.
    try:
        if repr(value := ast.literal_eval(cell)) == cell:
            return json.loads(json.dumps(value))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        pass
    raise InputError(
        f"'{name}' starts like a list or object but is not valid JSON. "
        "A spreadsheet may have curled its quotation marks or cut it at 32,767 characters."
    )


def _spans(fields: dict[str, Any], length: int) -> tuple[tuple[int, int], ...]:
    spans = []
    for span in _list(fields, "spans"):
        match span:
            case {"start": int(start), "end": int(end)} | [int(start), int(end)] if 0 <= start <= end:
                spans.append((min(start, length), min(end, length)))
            case _:
                raise InputError('\'spans\' must be a list of {"start": ..., "end": ...}.')
    return tuple(spans)
