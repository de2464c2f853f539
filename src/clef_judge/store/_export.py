"""Runs as a label file, which `clef-judge eval` and `qualify` read once it is filled in."""

import csv
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from clef_judge._errors import InputError
from clef_judge._evidence import Pack
from clef_judge._record import RunRecord

# No verdict, score or status: they would sway the labeller.
COLUMNS = (
    "id",
    "group",
    "question",
    "evidence",
    "history",
    "facts",
    "answer",
    "grounded",
    "repaired_answer",
    "repair",
    "repaired_grounded",
    "replay",
)

_EXCEL_CELL_LIMIT = 32_767
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "\t", "\r", "'")
# JSON allows these raw, but some readers end a line at them and some terminals obey them.
_UNSAFE_IN_JSON = re.compile(r"[\x7f-\x9f\u2028\u2029]")


def write_label_file(records: Iterable[RunRecord], path: Path, *, allow_long_cells: bool = False) -> int:
    """Write CSV or JSON Lines, by the suffix of `path`, and return the number of rows."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".jsonl"):
        raise InputError("The file's name must end in .csv or .jsonl.")
    rows = (_row(record, record.pack) for record in records if record.pack)
    with _replacing(path) as file:
        count = _write_csv(rows, file, allow_long_cells) if suffix == ".csv" else _write_lines(rows, file)
        if count == 0:
            raise InputError("No run with a draft matches, so nothing was written.")
    return count


def _row(record: RunRecord, pack: Pack) -> dict[str, Any]:
    named = any(passage.id is not None or passage.version is not None for passage in pack.passages)
    return dict.fromkeys(COLUMNS) | {
        "id": record.outcome.run_id,
        "question": pack.question,
        "evidence": [
            {"text": p.text, "id": p.id, "version": p.version} if named else p.text for p in pack.passages
        ],
        "history": [{"role": turn.role, "content": turn.content} for turn in pack.history],
        "facts": list(pack.facts),
        "answer": record.rounds[0].draft,
        "repaired_answer": record.rounds[1].draft if len(record.rounds) > 1 else None,
        "repair": record.repair,
        "replay": _replay(record) or None,
    }


def _replay(record: RunRecord) -> dict[str, Any]:
    """What else it takes to judge the drafts again just as the run did."""
    names = ("answer", "repaired_answer")
    drafts = {name: one.structured for name, one in zip(names, record.rounds, strict=False)}
    found: dict[str, Any] = {name: draft.model_dump() for name, draft in drafts.items() if draft}
    return found | ({"conversational": True} if record.conversational else {})


def _write_lines(rows: Iterable[dict[str, Any]], file: IO[str]) -> int:
    count = 0
    for row in rows:
        file.write(_json(row) + "\n")
        count += 1
    return count


def _write_csv(rows: Iterable[dict[str, Any]], file: IO[str], allow_long_cells: bool) -> int:
    file.write("\ufeff")  # Without it Excel does not read UTF-8.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    count = too_long = 0
    for row in rows:
        cells = [_cell(row[column]) for column in COLUMNS]
        writer.writerow(cells)
        count += 1
        too_long += any(len(cell.encode("utf-16-le")) // 2 > _EXCEL_CELL_LIMIT for cell in cells)
    # Leaving such rows out would bias the sample, and cutting them would change the evidence.
    if too_long and not allow_long_cells:
        raise InputError(
            f"{too_long} of {count} rows have a cell past Excel's limit of {_EXCEL_CELL_LIMIT:,} characters, "
            "which Excel would cut, so nothing was written. Export to .jsonl, or pass --allow-long-cells "
            "and label the file in a tool that keeps long cells."
        )
    return count


def _cell(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else _json(value)
    return "'" + text if text.startswith(_NEEDS_APOSTROPHE) else text


def _json(value: object) -> str:
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


@contextmanager
def _replacing(path: Path) -> Iterator[IO[str]]:
    """A file, private to its owner, that becomes `path` only when it is complete."""
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8", newline="") as file:
            yield file
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
