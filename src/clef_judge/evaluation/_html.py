"""Renders a report as one page that loads nothing and runs no script."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from clef_judge._evidence import freeze
from clef_judge._verdict import Check
from clef_judge.evaluation import _plots, _summary
from clef_judge.evaluation._report import Report
from clef_judge.evaluation._trial import Trial

_CASES = 8
_EVIDENCE_CHARS = 20_000


class Stretch(NamedTuple):
    text: str
    is_doubted: bool
    """It lies in a block that failed, or else in the weakest block."""
    is_labelled: bool
    """The label, or the mutation, puts the fault here."""


def render(report: Report) -> str:
    real = [trial for trial in report.trials if not trial.example.synthetic]
    judged = sorted((t for t in report.trials if t.verdict), key=lambda trial: trial.grounding_score)
    missed = [trial for trial in reversed(judged) if trial.passed and not trial.example.grounded]
    lost = [t for t in judged if t.example.grounded and not t.passed and not t.is_refusal]
    worst = {
        "Bad answers released, highest score first": [t for t in missed if not t.example.synthetic],
        "Good answers lost, lowest score first": lost,
        "Synthetic mutations released, highest score first": [t for t in missed if t.example.synthetic],
    }
    environment = Environment(
        loader=PackageLoader("clef_judge.evaluation", "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html.j2").render(
        report=report,
        summary=_summary,
        risk_coverage=b64encode(_plots.risk_coverage(real)).decode(),
        reliability=b64encode(_plots.reliability(report.detection.reliability)).decode(),
        worst=[(title, len(ts), [_case(t) for t in ts[:_CASES]]) for title, ts in worst.items() if ts],
    )


def _case(trial: Trial) -> dict[str, Any]:
    example = trial.example
    checks: Sequence[Check] = trial.verdict.checks if trial.verdict else ()
    blocks = [check for check in checks if check.start is not None]
    doubted = [c for c in checks if not c.passed] or sorted(blocks, key=lambda c: c.probability)[:1]
    spans = [(c.start, c.end) for c in doubted if c.start is not None and c.end is not None]
    pack = freeze(example.question, example.evidence, example.history, example.facts)
    passages, room = [], _EVIDENCE_CHARS
    for passage in pack.passages:
        if room > 0:
            passages.append(passage.text[:room])
        room -= len(passage.text)
    return {
        "example": example,
        "score": trial.verdict.score if trial.verdict else 0,
        "checks": doubted,
        "stretches": _stretches(example.answer, spans, example.spans),
        "pack": pack,
        "passages": passages,
        "is_cut": room < 0,
    }


def _stretches(
    text: str, doubted: Sequence[tuple[int, int]], labelled: Sequence[tuple[int, int]]
) -> list[Stretch]:
    def covers(spans: Iterable[tuple[int, int]], position: int) -> bool:
        return any(start <= position < end for start, end in spans)

    cuts = sorted({0, len(text), *(edge for span in (*doubted, *labelled) for edge in span)})
    return [Stretch(text[a:b], covers(doubted, a), covers(labelled, a)) for a, b in pairwise(cuts)]
