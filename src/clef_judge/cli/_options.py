"""The options of every command that judges."""

import os
from enum import StrEnum
from typing import Annotated, Any

import typer

from clef_judge._errors import ConfigError
from clef_judge._judge import Judge
from clef_judge.clef import ClefJudge


class JudgeKind(StrEnum):
    CLEF = "clef"
    LOCAL = "local"


JudgeOption = Annotated[JudgeKind, typer.Option("--judge", help="Clef, or the embedded judge.")]
ModelOption = Annotated[
    str | None, typer.Option("--model", help="A Clef model; with --judge local, an NLI model or its folder.")
]
UrlOption = Annotated[
    str | None,
    typer.Option("--url", help="A System One server's address. Its token is read from CLEF_API_TOKEN."),
]
WindowOption = Annotated[
    int | None, typer.Option("--context-window", min=1, help="The server's window, in tokens.")
]
ReceiptOption = Annotated[
    bool, typer.Option("--receipt/--no-receipt", help="Have Clef prove that it read a long state to its end.")
]
ThresholdOption = Annotated[
    float | None, typer.Option("--threshold", help="As the judge's threshold=. Default: the judge's own.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def make_judge(
    kind: JudgeKind,
    model: str | None,
    url: str | None,
    window: int | None = None,
    receipt: bool = True,
    threshold: float | None = None,
) -> Judge:
    named: dict[str, Any] = {"model": model} if model else {}
    if threshold is not None:
        named["threshold"] = threshold
    if kind is JudgeKind.LOCAL:
        if url or window:
            raise ConfigError("--url and --context-window apply only to --judge clef.")
        from clef_judge.local import LocalJudge

        return LocalJudge(**named)
    token = os.environ.get("CLEF_API_TOKEN") if url else None
    return ClefJudge(**named, url=url, api_token=token, context_window=window, receipt=receipt)
