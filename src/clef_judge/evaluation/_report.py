"""The result of an evaluation."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from clef_judge.evaluation._figures import Detection, Synthetic, Variant
from clef_judge.evaluation._intervals import Rate
from clef_judge.evaluation._trial import Trial


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """How a gate did on labelled answers. Synthetic rows count only under `synthetic`."""

    data: Mapping[str, Any]
    fingerprint: Mapping[str, object]
    variants: Mapping[str, Variant]
    """`A` ungated, `B` structural checks, `C` plus the judge, `D` plus the repair."""
    detection: Detection
    task_scope: Mapping[str, Rate]
    good_rejected_by: Mapping[str, Rate]
    synthetic: Mapping[str, Synthetic]
    errors: Mapping[str, int]
    """The number of rows, by reason."""
    notes: tuple[str, ...]
    trials: tuple[Trial, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The figures and each row's result as JSON values, with none of the rows' text."""
        figures = asdict(replace(self, trials=()))
        del figures["trials"]
        return {**figures, "rows": [_row(trial) for trial in self.trials]}

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page. It quotes the worst cases, so it is as private as the data."""
        from clef_judge.evaluation._html import render  # matplotlib is slow to import.

        Path(path).write_text(render(self), encoding="utf-8", errors="replace")


def _row(trial: Trial) -> dict[str, Any]:
    example, verdict = trial.example, trial.verdict
    return {
        "id": example.id,
        "group": example.group,
        "synthetic": example.synthetic,
        "grounded": example.grounded,
        "passed": trial.passed,
        "score": verdict.score if verdict else None,
        "grounding_score": trial.grounding_score if verdict else None,
        "failures": [{"id": c.id, "label": c.label} for c in verdict.failures] if verdict else [],
        "passed_after_repair": trial.passed_after_repair,
        "error": trial.error.value if trial.error else None,
    }
