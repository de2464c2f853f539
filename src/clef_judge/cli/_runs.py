"""`clef-judge runs`: look at, export and delete the runs in a store."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.padding import Padding
from rich.table import Table

from clef_judge._errors import InputError
from clef_judge._outcome import Status
from clef_judge._record import Round, RunRecord
from clef_judge._verdict import Verdict
from clef_judge.cli._options import JsonOption
from clef_judge.cli._terminal import err, out, plain, print_json, verdict_table

if TYPE_CHECKING:
    from clef_judge.store import Store

runs = typer.Typer(help="Look at, export and delete recorded runs.", no_args_is_help=True)

_SHORT_ID = 10
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_WHEN = "an age (12h, 30d, 8w) or a date or time in UTC (2027-01-31, 2027-01-31T09:00)"


class Mode(StrEnum):
    OBSERVE = "observe"
    SHADOW = "shadow"
    UNQUALIFIED = "unqualified"
    POLICY = "policy"


def _read_moment(text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        if age := re.fullmatch(r"([0-9]+)([hdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise typer.BadParameter(f"give {_WHEN}.")


StoreOption = Annotated[
    str, typer.Option("--store", metavar="URL", envvar="CLEF_STORE", help="Such as sqlite:///runs.db.")
]
SinceOption = Annotated[
    datetime | None, typer.Option(parser=_read_moment, metavar="WHEN", help=f"Only runs since {_WHEN}.")
]
ModeOption = Annotated[Mode | None, typer.Option(help="Only runs in this release mode.")]


def _open(url: str) -> "Store":
    from clef_judge.store import Store

    return Store(url, create=False)


@runs.command("list")
def list_runs(
    url: StoreOption,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many to list.")] = 20,
    since: SinceOption = None,
    mode: ModeOption = None,
    status: Annotated[Status | None, typer.Option(help="Only runs that ended so.")] = None,
    passed: Annotated[
        bool | None, typer.Option("--passed/--failed", help="Only runs whose last draft got this verdict.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the latest runs, newest first."""
    with _open(url) as store:
        records = store.latest(
            limit, since=since, mode=mode and mode.value, status=status and status.value, passed=passed
        )
    if as_json:
        print_json([_summary(record) for record in records])
    elif records:
        out.print(_listing(records))
    else:
        out.print("No runs match.")


@runs.command()
def show(
    run_id: Annotated[str, typer.Argument(help="A run's id, or the start of it.")],
    url: StoreOption,
    as_json: JsonOption = False,
) -> None:
    """Print one run: its evidence, drafts and checks."""
    with _open(url) as store:
        record = store.get(run_id)
    if record is None:
        raise InputError(f"{store!r} has no run {run_id}. `clef-judge runs list` shows those that it has.")
    if as_json:
        from clef_judge.store._document import to_document

        print_json(to_document(record))
    else:
        _print_run(record)


@runs.command()
def export(
    url: StoreOption,
    path: Annotated[Path, typer.Option("--out", dir_okay=False, help="A .csv or .jsonl file to write.")],
    size: Annotated[int, typer.Option("--sample", min=1, help="How many runs to draw.")] = 500,
    seed: Annotated[int, typer.Option(help="The same seed draws the same runs.")] = 0,
    since: SinceOption = None,
    mode: ModeOption = None,
    allow_long_cells: Annotated[
        bool, typer.Option("--allow-long-cells", help="Write CSV even if Excel would cut a cell.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a random sample of runs, ready for labelling."""
    from clef_judge.store._export import write_label_file

    if path.exists() and not force:
        raise InputError(f"{path} exists and may hold labels. Choose another name, or pass --force.")
    setups: set[tuple[object, str]] = set()

    def noting_setups(records: Iterable[RunRecord]) -> Iterator[RunRecord]:
        for record in records:
            setups.add((record.fingerprint.get("pipeline_version"), record.repair))
            yield record

    with _open(url) as store:
        sample = store.sample(size, seed=seed, since=since, mode=mode and mode.value)
        count = write_label_file(noting_setups(sample), path, allow_long_cells=allow_long_cells)
    out.print(plain(f"Wrote {_runs(count)} to {path}."), soft_wrap=True)
    out.print("Fill in `grounded`, and `repaired_grounded` beside each repaired answer.")
    if len(setups) > 1:
        err.print(
            "Warning: these runs differ in pipeline_version or repair, so they may not stand for "
            "today's traffic. Narrow them with --since or --mode."
        )


@runs.command()
def prune(
    url: StoreOption,
    older_than: Annotated[
        datetime, typer.Option(parser=_read_moment, metavar="WHEN", help=f"Delete runs older than {_WHEN}.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
) -> None:
    """Delete old runs for good. Budgets stay spent."""
    if older_than > datetime.now(UTC):
        raise InputError("--older-than is in the future. To delete every run, give 0d.")
    with _open(url) as store:
        count = store.count(before=older_than) if dry_run else store.prune(before=older_than)
    verb = "Would delete" if dry_run else "Deleted"
    out.print(f"{verb} {_runs(count)} from before {older_than:%Y-%m-%d %H:%M:%S} UTC.")


def _runs(count: int) -> str:
    return f"{count:,} run{'' if count == 1 else 's'}"


def _last_verdict(record: RunRecord) -> Verdict | None:
    return record.rounds[-1].verdict if record.rounds else None


def _summary(record: RunRecord) -> dict[str, object]:
    verdict = _last_verdict(record)
    return {
        "id": record.outcome.run_id,
        "started_at": record.started_at.isoformat(),
        "mode": record.mode,
        "status": record.outcome.status.value,
        "reason": record.outcome.reason.value,
        "passed": verdict and verdict.passed,
        "score": verdict and verdict.score,
        "question": record.pack and record.pack.question,
        "error": record.error,
    }


def _listing(records: Iterable[RunRecord]) -> Table:
    table = Table(box=None, pad_edge=False, expand=True)
    for heading in ("Run", "Started (UTC)", "Status", "Verdict"):
        table.add_column(heading, no_wrap=True)
    table.add_column("Question", no_wrap=True, ratio=1)
    for record in records:
        if record.error or (verdict := _last_verdict(record)) is None:
            result = plain(
                record.outcome.reason.value if record.outcome.answer is None else "not judged", "yellow"
            )
        elif verdict.passed:
            result = plain(f"pass {verdict.score:.2f}", "green")
        else:
            result = plain(f"fail {verdict.score:.2f}", "red")
        table.add_row(
            plain(record.outcome.run_id[:_SHORT_ID]),
            f"{record.started_at:%Y-%m-%d %H:%M}",
            record.outcome.status.value,
            result,
            plain(" ".join(record.pack.question[:500].split()) if record.pack else ""),
        )
    return table


def _print_run(record: RunRecord) -> None:
    outcome, usage = record.outcome, record.usage
    cost = "" if usage.usd is None else f", ${usage.usd:.6f}"
    heading = {
        "Run": outcome.run_id,
        "Started": f"{record.started_at:%Y-%m-%d %H:%M:%S} UTC, took {record.timings.get('total', 0):.2f} s",
        "Gate": f"{record.fingerprint.get('judge')}, release {record.mode}, repair {record.repair}",
        "Outcome": f"{outcome.status.value} ({outcome.reason.value})",
        "Error": record.error,
        "Usage": f"requests {usage.requests}, input tokens {usage.input_tokens:,}{cost}",
    }
    grid = Table.grid(padding=(0, 2))
    for name, value in heading.items():
        if value:
            grid.add_row(plain(name, "bold"), plain(value))
    out.print(grid)
    if pack := record.pack:
        _section("History", *(f"{turn.role}: {turn.content}" for turn in pack.history))
        _section("Question", pack.question)
        _section("Facts", *pack.facts)
        for number, passage in enumerate(pack.passages, 1):
            _section(
                " ".join(filter(None, (f"Passage [{number}]", passage.id, passage.version))), passage.text
            )
    for title, one in zip(("Draft", "Repaired draft"), record.rounds, strict=False):
        _print_round(title, one)


def _print_round(title: str, one: Round) -> None:
    if (verdict := one.verdict) is None:
        _section(f"{title}: not judged", one.draft)
        return
    _section(f"{title}: {'passed' if verdict.passed else 'failed'}, score {verdict.score:.2f}", one.draft)
    out.print(Padding(verdict_table(verdict), (1, 0, 0, 2), expand=False))


def _section(title: str, *texts: str) -> None:
    """Users' text is indented, so that it cannot pose as a heading."""
    if texts:
        out.print(plain("\n" + title.replace("\n", " "), "bold"))
    for text in texts:
        out.print(Padding(plain(text), (0, 0, 0, 2), expand=False))
