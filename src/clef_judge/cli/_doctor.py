"""`clef-judge doctor`: try a judge with a few small calls."""

import statistics
import time
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import typer
from rich.table import Table

from clef_judge._errors import ClefError, ConfigError, JudgeError, Reason
from clef_judge._gate import Gate
from clef_judge._judge import Judge
from clef_judge.clef import ClefClient, ClefJudge
from clef_judge.clef._receipt import RECEIPT, Receipt
from clef_judge.cli._options import (
    JsonOption,
    JudgeKind,
    JudgeOption,
    ModelOption,
    ReceiptOption,
    UrlOption,
    WindowOption,
    make_judge,
)
from clef_judge.cli._terminal import EXIT_ERROR, EXIT_FAILED, out, plain, print_json

# Past both lengths at which servers are known to cut: 2,048 and 16,384.
_LONG_TOKENS = 20_000
# Ten tokens for any tokenizer, since each word is common and short.
_FILLER = "The old road runs down to the sea again.\n"
_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red", "error": "bold red"}


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "warning", "problem", "error"]
    detail: str


def doctor(
    judge: JudgeOption = JudgeKind.CLEF,
    model: ModelOption = None,
    url: UrlOption = None,
    context_window: WindowOption = None,
    receipt: ReceiptOption = True,
    long_tokens: Annotated[
        int | None,
        typer.Option(min=100, help="The long state's size. Default: 20,000, or 80% of the window."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Test credentials, latency, the receipt question and whether long states are cut, in five live calls.

    Exits with 0 if all is well, 1 on a problem, 2 if the judge cannot be used at all.
    """
    findings = []
    try:
        for finding in _examine(make_judge(judge, model, url, context_window, receipt), long_tokens):
            findings.append(finding)
    except ClefError as error:
        is_setup = isinstance(error, ConfigError) or error.reason == Reason.AUTHENTICATION
        findings.append(Finding("credentials" if is_setup else "judge", "error", str(error)))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        table = Table(box=None, pad_edge=False, show_header=False)
        for name, result, detail in findings:
            table.add_row(name, plain(result, _STYLES[result]), plain(detail))
        out.print(table)
    results = {finding.result for finding in findings}
    raise typer.Exit(EXIT_ERROR if "error" in results else EXIT_FAILED if "problem" in results else 0)


def _examine(judge: Judge, long_tokens: int | None) -> Iterator[Finding]:
    gate, seconds, passed = Gate(judge, deadline=300), [], []
    for year in (1932, 1899, 1975):
        started = time.perf_counter()
        verdict = gate.check(
            question="When did the bridge open?",
            evidence=["The Orme bridge opened in 1932."],
            answer=f"The bridge opened in {year} [1].",
        )
        seconds.append(time.perf_counter() - started)
        passed.append(verdict.passed)
    yield Finding("credentials", "ok", f"{judge!r} answers.")
    median, slowest = statistics.median(seconds) * 1000, max(seconds) * 1000
    yield Finding("latency", "ok", f"Median {median:,.0f} ms, slowest {slowest:,.0f} ms, of 3 small calls.")
    if passed == [True, False, False]:
        yield Finding("verdicts", "ok", "A true answer passed and two false ones failed.")
    else:
        wrong = (not passed[0]) + sum(passed[1:])
        yield Finding("verdicts", "problem", f"{wrong} of 3 easy cases were judged wrongly. Check the model.")
    if isinstance(judge, ClefJudge):
        yield from _examine_reading(judge, long_tokens)


def _examine_reading(judge: ClefJudge, long_tokens: int | None) -> Iterator[Finding]:
    works = _reads_to_the_end(judge.client, 100)
    if works:
        yield Finding("receipt", "ok", "The model names the code on a short state's last line.")
    else:
        detail = (
            "The model cannot name the code on a short state's last line. Long states need receipt=False."
        )
        yield Finding("receipt", "problem" if judge.receipt else "warning", detail)
    tokens = long_tokens or min(_LONG_TOKENS, judge.context_window * 4 // 5)
    size = f"A state of about {tokens:,} tokens"
    try:
        whole = _reads_to_the_end(judge.client, tokens)
    except JudgeError as error:
        if error.reason not in (Reason.TRUNCATED, Reason.TOO_LARGE):
            raise
        fate = (
            "was cut"
            if error.reason == Reason.TRUNCATED
            else "was refused"
            if error.status
            else "was not sent"
        )
        yield Finding("long states", "problem", f"{size} {fate}. {error}")
        return
    if whole:
        yield Finding("long states", "ok", f"{size} was read to its end.")
    elif works:
        yield Finding(
            "long states", "problem", f"{size} was cut. Lower context_window= or raise the server's."
        )
    else:
        yield Finding("long states", "warning", f"{size} shows no cut in its usage; no receipt confirms it.")


def _reads_to_the_end(client: ClefClient, tokens: int) -> bool:
    state = _FILLER * (tokens // 10)
    receipt = Receipt.of(state)
    return receipt.is_named_in(client.decide(receipt.stamp(state), {RECEIPT: receipt.question}))
