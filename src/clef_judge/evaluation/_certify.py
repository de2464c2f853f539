"""Chooses a threshold whose risk is bounded although the same data chose it (Learn then Test).

Thresholds are tested from strict to lenient. Each test is an exact binomial one, on one row from each group.
The chance of a false certificate is divided among a few starting thresholds, and a threshold that passes
hands its part on to the next: the fallback procedure, which bounds the chance of any false pass by the sum.
The thresholds and starts are chosen from the scores, before any label is counted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from clef_judge.evaluation._intervals import Array, effective_rows

_THRESHOLDS = 100
_MAX_STARTS = 4
# An estimate from fewer of the passing rows than this share would rest on the luck of the very top.
_MIN_SHARE = 0.2

NEVER = -1.0
"""The score of a row that no threshold releases."""


class Outcomes(NamedTuple):
    """For each row under one setting of the gate, the score of its last draft and whether that is bad."""

    scores: Array
    bad: Array


@dataclass(frozen=True, slots=True)
class Sample:
    settings: Sequence[Outcomes]
    """The bound must hold in each."""
    groups: Array
    drawn: Array
    """The index of one row from each group, drawn at random."""
    floor: float
    """The judge's own threshold."""

    @classmethod
    def draw(cls, settings: Sequence[Outcomes], groups: Array, tickets: Array, floor: float) -> "Sample":
        """From each group, draw the row with the lowest ticket."""
        order = np.argsort(tickets)
        return cls(settings, groups, order[np.unique(groups[order], return_index=True)[1]], floor)


def certify(sample: Sample, max_risk: float, confidence: float) -> float | None:
    """The lowest threshold at which at most `max_risk` of released answers are bad, or `None`."""
    thresholds = _thresholds(sample)
    released = np.min([_at_least(s.scores[sample.drawn], thresholds) for s in sample.settings], axis=0)
    p_values = np.max([_p_values(sample, s, thresholds, max_risk) for s in sample.settings], axis=0)
    best, level = None, 0.0
    shares = _starting_levels(released, max_risk, 1 - confidence)
    for threshold, p_value, share in zip(thresholds, p_values, shares, strict=True):
        level += share
        if level and p_value <= level:
            best = float(threshold)
        else:
            level = 0.0
    return best


def flawless_rows_needed(max_risk: float, level: float) -> int:
    """How many released rows, none of them bad, pass a test at `level`."""
    return math.ceil(math.log(level) / math.log1p(-max_risk))


def lowest_risk(sample: Sample) -> float | None:
    """The lowest share of bad answers at any threshold that releases a useful part of the sample."""
    _, rows, bad, *_ = _useful_counts(sample)
    return float((bad / rows).min()) if len(rows) else None


def groups_needed(sample: Sample, max_risk: float, confidence: float) -> int | None:
    """About how many groups like these would certify `max_risk`, or `None` if more of the same would not."""
    coverage, rows, bad, drawn, drawn_bad = _useful_counts(sample)
    hopeful = bad < max_risk * rows
    if not hopeful.any():
        return None
    coverage, rows, bad, drawn, drawn_bad = (a[hopeful] for a in (coverage, rows, bad, drawn, drawn_bad))
    # The best of many thresholds looks better than it is, and no bad answer yet does not mean none.
    risk = np.minimum((bad + 1) / (rows + 1), (bad / rows + max_risk) / 2)
    groups = float(len(sample.drawn))
    while groups < 1e9:
        groups *= 1.1
        added = np.floor(coverage * (groups - len(sample.drawn)))
        # The rows already drawn stay in the sample, however unlucky their draw was.
        expected = np.maximum(risk * (drawn + added), drawn_bad + risk * added)
        p_values = stats.binom.cdf(np.round(expected), drawn + added, max_risk)
        if (p_values <= (1 - confidence) / 2).any():  # A start has only part of the level.
            return math.ceil(groups)
    return None


def _thresholds(sample: Sample) -> Array:
    """From strict to lenient, ending at the judge's own."""
    scores = np.concatenate([setting.scores[sample.drawn] for setting in sample.settings])
    passing = np.append(scores[scores >= sample.floor], sample.floor)
    return np.unique(np.quantile(passing, np.linspace(0, 1, _THRESHOLDS), method="lower"))[::-1]


def _at_least(scores: Array, thresholds: Array) -> Array:
    return np.asarray(len(scores) - np.searchsorted(np.sort(scores), thresholds))


def _starting_levels(released: Array, max_risk: float, level: float) -> Array:
    """Start where all, a half, a quarter and an eighth of the passing rows are released, if those are enough.

    A single strict start would be stopped by one unlucky row, and a single lenient one by a weak judge.
    """
    starts = 1
    while starts < _MAX_STARTS and released[-1] / 2**starts >= flawless_rows_needed(
        max_risk, level / (starts + 1)
    ):
        starts += 1
    sizes = released[-1] / 2 ** np.arange(starts)
    return np.bincount(np.searchsorted(released, sizes), minlength=len(released)) * level / starts


def _p_values(sample: Sample, setting: Outcomes, thresholds: Array, max_risk: float) -> Array:
    """For each threshold, the chance of so few bad answers if its risk were `max_risk`."""
    scores, bad = setting.scores[sample.drawn], setting.bad[sample.drawn]
    exact = stats.binom.cdf(_at_least(scores[bad], thresholds), _at_least(scores, thresholds), max_risk)
    if len(sample.drawn) == len(sample.groups):
        return np.asarray(exact)
    # The draw gives each group the same weight, which would hide bad answers that gather in large groups.
    # So all rows must agree, at the number of independent rows that they are worth.
    rows, bad_rows = (
        _by_group(sample, setting.scores, thresholds),
        _by_group(sample, np.where(setting.bad, setting.scores, NEVER), thresholds),
    )
    size = effective_rows(bad_rows, rows)
    share = bad_rows.sum(axis=0) / np.maximum(rows.sum(axis=0), 1)
    return np.asarray(
        np.maximum(exact, np.nan_to_num(stats.beta.sf(max_risk, share * size + 1, (1 - share) * size), nan=1))
    )


def _by_group(sample: Sample, scores: Array, thresholds: Array) -> Array:
    """The rows that each threshold (axis 1) releases from each group (axis 0)."""
    width = len(thresholds) + 1
    cells = sample.groups * width + np.searchsorted(-thresholds, -scores)
    return np.bincount(cells, minlength=len(sample.drawn) * width).reshape(-1, width).cumsum(axis=1)[:, :-1]


def _useful_counts(sample: Sample) -> tuple[Array, ...]:
    """In each threshold's worst setting: the share released, then released and bad rows, all and drawn."""
    thresholds = _thresholds(sample)
    rows = np.array([_at_least(s.scores, thresholds) for s in sample.settings])
    bad = np.array([_at_least(s.scores[s.bad], thresholds) for s in sample.settings])
    worst = (bad / np.maximum(rows, 1)).argmax(axis=0), np.arange(len(thresholds))
    fewest = rows.min(axis=0)
    useful = fewest >= max(1, _MIN_SHARE * fewest[-1])
    draws = [(s.scores[sample.drawn], s.bad[sample.drawn]) for s in sample.settings]
    drawn = np.array([_at_least(scores, thresholds) for scores, _ in draws])
    drawn_bad = np.array([_at_least(scores[is_bad], thresholds) for scores, is_bad in draws])
    counts = (count[worst][useful] for count in (rows, bad, drawn, drawn_bad))
    return fewest[useful] / len(sample.groups), *counts
