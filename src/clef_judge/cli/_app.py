"""Assembles the commands. Each keeps its heavy imports inside its function, so that `--help` is quick."""

import io
import sys

import typer

from clef_judge.cli._check import check
from clef_judge.cli._demo import demo
from clef_judge.cli._doctor import doctor
from clef_judge.cli._eval import eval_command
from clef_judge.cli._qualify import qualify_command
from clef_judge.cli._runs import runs
from clef_judge.cli._terminal import reporting_errors

app = typer.Typer(
    help="Judge RAG answers against their evidence, and qualify a gate for release.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, tokens among them.
)
app.command()(demo)
app.command()(check)
app.command()(doctor)
app.command("eval")(eval_command)
app.command("qualify")(qualify_command)


app.add_typer(runs, name="runs")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows pipe cannot encode every answer.
        sys.stdout.reconfigure(errors="backslashreplace")
    with reporting_errors():
        app()
