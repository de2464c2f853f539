"""The report's two plots, as SVG."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from clef_judge.evaluation._figures import Bin
from clef_judge.evaluation._intervals import rate
from clef_judge.evaluation._labels import group_numbers
from clef_judge.evaluation._trial import Trial

_BLUE, _GREY = "#1f5fa8", "#6b7280"
_POINTS = 60


def risk_coverage(trials: Sequence[Trial]) -> bytes:
    """The ungrounded share of released first drafts, as the threshold rises from the judge's own."""
    groups = np.array(group_numbers([trial.example for trial in trials]))
    bad = np.array([not trial.example.grounded for trial in trials])
    scores = np.array([t.verdict.score if t.verdict and t.passed else -1 for t in trials])
    figure, axes = _axes("Answers released", "Ungrounded share of those")
    axes.axhline(bad.mean(), color=_GREY, linestyle="--", linewidth=1, label="Ungated")
    top = bad.mean()
    if (passing := scores[scores >= 0]).size:
        thresholds = np.unique(np.quantile(passing, np.linspace(0, 1, _POINTS), method="lower"))
        risks = [rate(bad, scores >= threshold, groups) for threshold in thresholds]
        coverage = [risk.total / len(trials) for risk in risks]
        value, low, high = np.array([(risk.value, risk.low, risk.high) for risk in risks]).T
        axes.fill_between(coverage, low, high, color=_BLUE, alpha=0.13, linewidth=0, label="95% interval")
        axes.plot(coverage, value, color=_BLUE, label="Stricter thresholds")
        axes.plot(coverage[0], value[0], "o", color=_BLUE, clip_on=False, label="The judge's threshold")
        top = max(top, value.max(), high[0])
    axes.set_ylim(0, min(1.0, max(0.05, top * 1.7)))
    axes.legend(frameon=False, loc="upper right", fontsize=9)
    return _svg(figure)


def reliability(bins: Sequence[Bin]) -> bytes:
    figure, axes = _axes("Score, task scope aside", "Labelled grounded")
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1, label="Perfect calibration")
    for index, point in enumerate(bins):
        share = point.grounded
        label = None if index else "A bin's rows and 95% interval"
        axes.vlines(point.mean_score, share.low or 0, share.high or 0, color=_BLUE, alpha=0.3, linewidth=2)
        axes.plot(point.mean_score, share.value or 0, "o", color=_BLUE, clip_on=False, label=label)
        place = (point.mean_score, share.value or 0)
        axes.annotate(f"{share.total:,}", place, xytext=(4, -11), textcoords="offset points", fontsize=8)
    axes.set_ylim(0, 1)
    axes.legend(frameon=False, loc="lower right", fontsize=9)
    return _svg(figure)


def _axes(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=across, ylabel=up, xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _svg(figure: Figure) -> bytes:
    with io.BytesIO() as buffer, rc_context({"svg.hashsalt": "clef-judge"}):  # The same bytes each time.
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        return buffer.getvalue()
