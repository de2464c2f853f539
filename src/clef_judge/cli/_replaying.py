"""What `eval` and `qualify` share: their options, and showing the cost and progress of judging."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import MofNCompleteColumn, Progress

from clef_judge._errors import ConfigError
from clef_judge.cli._terminal import err

if TYPE_CHECKING:
    from clef_judge.evaluation._replay import Plan


class RepairChoice(StrEnum):
    REWRITE = "rewrite"
    PRUNE = "prune"
    OFF = "off"


DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help="Labelled answers, as CSV or JSON Lines.")]
CitationsOption = Annotated[
    bool, typer.Option("--require-citations", help="As the gate's require_citations=True.")
]
ConcurrencyOption = Annotated[
    int | None, typer.Option(min=1, max=256, help="Rows judged at once. Default: 4, or 1 with --judge local.")
]
DeadlineOption = Annotated[float, typer.Option(help="Seconds for one row, waiting for its turn included.")]
CacheOption = Annotated[
    Path | None,
    typer.Option(
        help="The folder that keeps the judge's answers. Default: CLEF_JUDGE_CACHE, or your user cache."
    ),
]
RejudgeOption = Annotated[bool, typer.Option("--rejudge", help="Forget this judge's cached answers first.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the expected cost and stop.")]


def ensure_can_write(path: Path, data: Path) -> None:
    """Refuse a bad output path before the judge is paid."""
    if path.is_dir() or not path.parent.is_dir():
        raise ConfigError(f"Cannot write {path}: name a file in a folder that exists.")
    if path.exists() and data.exists() and path.samefile(data):
        raise ConfigError(f"{path} is the label file. Name another file to write.")


class _Display:
    def __init__(self, bar: Progress, dry_run: bool) -> None:
        self._bar, self._dry_run = bar, dry_run
        self._task = bar.add_task("Judging")
        self._rows = self._done = self._milestone = 0

    def start(self, plan: "Plan") -> None:
        cost = f"about {plan.tokens:,} tokens at an unknown price"
        if plan.usd is not None:
            cost = f"about ${plan.usd:,.4f} ({plan.tokens:,} tokens)" if plan.usd else "none"
        message = f"{plan.rows:,} rows; {plan.calls:,} first drafts still need the judge."
        err.print(message + (f" Expected cost: {cost}. Each repair is one more call." if plan.calls else ""))
        if self._dry_run:
            raise typer.Exit
        self._rows = plan.rows
        self._bar.update(self._task, total=plan.rows)
        if err.is_terminal:
            self._bar.start()
        elif plan.calls >= 50:  # A log has no place for a bar.
            self._milestone = plan.rows // 5

    def advance(self) -> None:
        self._done += 1
        self._bar.advance(self._task)
        if self._milestone and self._done % self._milestone == 0:
            err.print(f"Judged {self._done:,} of {self._rows:,}.")


@contextmanager
def watching(dry_run: bool) -> Iterator[_Display]:
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=err, transient=True)
    # Errors are summed up at the end, instead of being logged one a row.
    logger, quiet = logging.getLogger("clef_judge"), logging.NullHandler()
    logger.addHandler(quiet)
    try:
        yield _Display(bar, dry_run)
    finally:
        logger.removeHandler(quiet)
        if bar.live.is_started:
            bar.stop()
