"""Measure a gate on labelled answers, and qualify it for release."""

from clef_judge._extras import require

require("eval", "numpy", "scipy", "jinja2", "matplotlib", "platformdirs")

from clef_judge.evaluation._evaluate import evaluate  # noqa: E402
from clef_judge.evaluation._qualify import Qualification, qualify  # noqa: E402
from clef_judge.evaluation._report import Report  # noqa: E402

__all__ = ["Qualification", "Report", "evaluate", "qualify"]
