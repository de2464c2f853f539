"""Assembles the commands. Each keeps its heavy imports inside its function, so that `--help` is quick."""

import typer

from clef_judge.cli._terminal import reporting_errors

app = typer.Typer(
    help="Judge RAG answers against their evidence, and qualify a gate for release.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, tokens among them.
)


@app.callback()
def _commands() -> None:
    pass


def main() -> None:
    with reporting_errors():
        app()
