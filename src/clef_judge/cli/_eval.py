"""`clef-judge eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from clef_judge._gate import Gate
from clef_judge.cli import _options as options
from clef_judge.cli import _replaying as replaying
from clef_judge.cli._terminal import err, out, plain, print_json

if TYPE_CHECKING:
    from clef_judge.evaluation import Report


def eval_command(
    data: replaying.DataArgument,
    judge: options.JudgeOption = options.JudgeKind.CLEF,
    model: options.ModelOption = None,
    url: options.UrlOption = None,
    context_window: options.WindowOption = None,
    receipt: options.ReceiptOption = True,
    threshold: options.ThresholdOption = None,
    require_citations: replaying.CitationsOption = False,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Use only this many rows, drawn at random.")
    ] = None,
    mutations: Annotated[
        int, typer.Option(min=0, help="Also derive up to this many synthetic bad answers of each kind.")
    ] = 0,
    seed: Annotated[int, typer.Option(help="Decides the sample and the mutations.")] = 0,
    repair: Annotated[
        replaying.RepairChoice | None, typer.Option(help="Variant D's repair. Default: the file's, or prune.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Write a self-contained report here.")] = None,
    as_json: options.JsonOption = False,
    concurrency: replaying.ConcurrencyOption = None,
    deadline: replaying.DeadlineOption = 300,
    cache: replaying.CacheOption = None,
    rejudge: replaying.RejudgeOption = False,
    dry_run: replaying.DryRunOption = False,
) -> None:
    """Measure the gate on labelled answers. An interrupted run resumes where it stopped."""
    from clef_judge.evaluation import evaluate

    if html:
        replaying.ensure_can_write(html, data)
    gate = Gate(
        options.make_judge(judge, model, url, context_window, receipt, threshold),
        require_citations=require_citations,
        deadline=deadline,
    )
    with replaying.watching(dry_run) as watcher:
        report = evaluate(
            gate,
            data,
            sample=sample,
            mutations=mutations,
            seed=seed,
            repair=repair.value if repair else None,
            concurrency=concurrency,
            cache=cache,
            rejudge=rejudge,
            watcher=watcher,
        )
    if as_json:
        print_json(report.to_dict())
    else:
        _print(report)
    if html:
        report.save_html(html)
        err.print(plain(f"Wrote {html}."))


def _print(report: "Report") -> None:
    from clef_judge.evaluation._summary import headline, sections

    out.print(plain(headline(report)))
    for section in sections(report):
        table = Table(box=None, pad_edge=False)
        table.add_column(section.title, overflow="fold")
        for column in section.columns:
            table.add_column(column, justify="right", overflow="fold")
        # Four figures with their intervals do not fit on a line of 80 columns.
        gap = "\n" if len(section.columns) > 2 and out.width < 120 else " "
        for name, cells in section.rows:
            texts = (plain(cell.value) + plain(cell.detail and gap + cell.detail, "dim") for cell in cells)
            table.add_row(plain(name), *texts)
        out.print()
        out.print(table)
    for note in report.notes:
        out.print(plain(f"\n{note}"))
