"""Reads the records of a CSV or JSON Lines file, as people and spreadsheets save them."""

import csv
import io
import json
import math
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from clef_judge._errors import InputError

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
# Ignoring one of these would overstate what the labels show.
_ALIASES = {"group_id": "group", "is_synthetic": "synthetic", "chat_history": "history"}
# How R and spreadsheets write a missing value.
_MISSING = ("NA", "#N/A")
# `runs export` adds the apostrophe so that a spreadsheet does not run the cell as a formula.
_GUARD = re.compile(r"\A'(?=[=+\-@\t\r'])")
_JSON_START = re.compile(r"\s*+(?:\{|\[\s*+[{\]])")
_JSON_LINE = re.compile(r'^\{ ?"', re.MULTILINE)
_BETWEEN_OBJECTS = re.compile(r"[\s\ufeff]*+")


class Record(NamedTuple):
    place: str
    """Such as `row 7` (as a spreadsheet counts) or `line 7`."""
    fields: dict[str, Any]


def read_records(content: bytes, columns: Collection[str], required: Collection[str]) -> list[Record]:
    """The records that are not blank, each with those of `columns` that it has."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not UTF-8 text. Save the file as 'CSV UTF-8' or as UTF-8 JSON Lines."
        ) from None
    if not text.strip():
        return []
    found = _from_json(text) if _JSON_START.match(text) else _from_csv(text, required)
    records = [Record(place, _known(fields, columns, required, place)) for place, fields in found]
    present = {name for record in records for name in record.fields}
    if records and (missing := [name for name in required if name not in present]):
        raise InputError(f"no row has {_listed(missing)}.")
    return records


def _column(name: str) -> str:
    name = "_".join(name.casefold().replace("-", " ").strip('\ufeff" ').split())
    return _ALIASES.get(name, name)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def _known(
    fields: Iterable[tuple[str, Any]], columns: Collection[str], required: Collection[str], place: str
) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for heading, value in fields:
        if (name := _column(heading)) in known:
            raise InputError(f"{place}: '{name}' is given twice. Keep one.")
        if name in columns:
            is_nan = isinstance(value, float) and math.isnan(value)  # How pandas writes a missing value.
            known[name] = None if is_nan or (name not in required and value in _MISSING) else value
    return known


def _from_json(text: str) -> Iterator[tuple[str, Iterable[tuple[str, Any]]]]:
    decoder, line, position = json.JSONDecoder(), 1, 0
    counted = 0
    while (gap := _BETWEEN_OBJECTS.match(text, position)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that was cut short is only noticed on the next one.
            at = error.lineno if text[start] == "[" else line
            raise InputError(f"line {at} is not valid JSON: {error.msg.removesuffix(' at')}.") from None
        except (RecursionError, ValueError):
            raise InputError(f"line {line} is nested too deeply or holds too long a number.") from None
        is_array = isinstance(value, list)
        for number, item in enumerate(value if is_array else [value], 1):
            place = f"item {number} of the list on line {line}" if is_array else f"line {line}"
            if not isinstance(item, dict):
                raise InputError(f"{place} is not a JSON object.")
            if item:
                yield place, item.items()


def _from_csv(text: str, required: Collection[str]) -> Iterator[tuple[str, Iterable[tuple[str, Any]]]]:
    # The default limit is smaller than many a row's evidence.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    delimiter, number, headings = _find_header(text, required)
    header = list(map(_column, headings))
    is_spaced = any(heading.startswith(" ") for heading in headings)
    lines = io.StringIO(text, newline="")
    deque(islice(csv.reader(lines, delimiter=delimiter), number), maxlen=0)  # A title may be quoted anyhow.
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    width = max(index for index, name in enumerate(header, 1) if name)
    while True:
        number += 1
        try:
            cells = next(rows, None)
        except csv.Error:
            raise InputError(
                f"row {number} has a quotation mark that is not closed, or not doubled inside a quoted cell."
            ) from None
        if cells is None:
            return
        if not any(map(str.strip, cells)) or list(map(_column, cells)) == header:
            continue
        if any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"row {number} has {len(cells)} cells but the header has {len(header)}. "
                f"Put quotation marks around a cell that holds {delimiter!r}."
            )
        padded = [*cells, *[""] * (width - len(cells))]
        yield f"row {number}", zip(header, (_GUARD.sub("", cell) for cell in padded), strict=False)


def _find_header(text: str, required: Collection[str]) -> tuple[str, int, list[str]]:
    """The delimiter, row number and cells of the first row that names the required columns."""
    missing = list(required)
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=delimiter)
        for number, cells in enumerate(islice(rows, _ROWS_ABOVE_HEADER + 1), 1):
            header = list(map(_column, cells))
            missing = min(missing, [name for name in required if name not in header], key=len)
            if not missing:
                return delimiter, number, cells
    if found := _JSON_LINE.search(text, 0, 100_000):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"line {line} starts JSON Lines, but the text above it is not JSON. Delete that.")
    raise InputError(
        f"the header lacks {_listed(missing)}. A label file is CSV or JSON Lines with {_listed(required)}."
    )
