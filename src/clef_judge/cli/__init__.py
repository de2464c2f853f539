"""The `clef-judge` command."""

from clef_judge.cli._app import app, main

__all__ = ["app", "main"]
