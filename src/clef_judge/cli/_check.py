"""`clef-judge check`: judge one answer."""

import os
from pathlib import Path
from typing import Annotated

import typer

from clef_judge._errors import ClefError, InputError
from clef_judge._evidence import Passage
from clef_judge._gate import Gate
from clef_judge._limits import MAX_EVIDENCE_CHARS, refuse_past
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
from clef_judge.cli._terminal import EXIT_FAILED, out, plain, print_json, verdict_table


def check(
    evidence: Annotated[
        list[Path], typer.Argument(help="UTF-8 text files, one passage each, cited by position or file name.")
    ],
    question: Annotated[str | None, typer.Option("--question", "-q", help="The question.")] = None,
    answer: Annotated[str | None, typer.Option("--answer", "-a", help="The answer.")] = None,
    question_file: Annotated[Path | None, typer.Option(help="A file that holds the question.")] = None,
    answer_file: Annotated[Path | None, typer.Option(help="A file that holds the answer.")] = None,
    fact: Annotated[list[str] | None, typer.Option(help="Something you vouch for. Repeatable.")] = None,
    require_citations: Annotated[bool, typer.Option(help="Fail a block that cites nothing.")] = False,
    judge: JudgeOption = JudgeKind.CLEF,
    model: ModelOption = None,
    url: UrlOption = None,
    context_window: WindowOption = None,
    receipt: ReceiptOption = True,
    deadline: Annotated[float, typer.Option(help="Seconds to allow the judge.")] = 300,
    as_json: JsonOption = False,
) -> None:
    """Judge one answer against its evidence. Exits with 0 if it passes, 1 if it fails, 2 on an error."""
    try:
        asked, said = _given("question", question, question_file), _given("answer", answer, answer_file)
        passages = [Passage(_read(path), id=path.name) for path in evidence]
        chosen = make_judge(judge, model, url, context_window, receipt)
        gate = Gate(chosen, require_citations=require_citations, deadline=deadline)
        verdict = gate.check(question=asked, answer=said, evidence=passages, facts=fact)
    except ClefError as error:
        if as_json:
            print_json({"passed": False, "error": {"reason": error.reason, "message": str(error)}})
        raise
    if as_json:
        print_json(verdict.to_dict())
    else:
        out.print(verdict_table(verdict))
        result = plain("PASS", "bold green") if verdict.passed else plain("FAIL", "bold red")
        out.print(result, f"(score {verdict.score:.2f})")
    if not verdict.passed:
        raise typer.Exit(EXIT_FAILED)


def _given(name: str, text: str | None, path: Path | None) -> str:
    if path is not None and text is None:
        return _read(path).strip()
    if text is None or path is not None:
        raise InputError(f"Give exactly one of --{name} and --{name}-file.")
    if os.path.isfile(text):
        raise InputError(f"--{name} takes the text itself, but this names a file. Use --{name}-file.")
    return text


def _read(path: Path) -> str:
    advice = "Save it as plain text in UTF-8."
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_EVIDENCE_CHARS + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. {advice}") from None
    if "\0" in text:
        raise InputError(f"{path} holds NUL bytes, as UTF-16 and binary files do. {advice}")
    refuse_past(MAX_EVIDENCE_CHARS, len(text), str(path), "characters or more")
    return text
