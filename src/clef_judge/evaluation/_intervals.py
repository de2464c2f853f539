"""95% intervals that allow for rows of a group being alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Array: TypeAlias = NDArray[Any]

_TAIL = 0.025
_RESAMPLES = 1000
# With fewer, resampling gives an interval that is far too narrow.
_MIN_GROUPS = 10


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure and its interval. Each is `None` where the data cannot give it."""

    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class Rate(Estimate):
    """`count` out of `total` rows."""

    count: int = 0
    total: int = 0


def effective_rows(counts: Array, totals: Array) -> Array:
    """How many independent rows would measure a share as well (Korn and Graubard). Axis 0 is the group."""
    rows, groups = totals.sum(axis=0), np.count_nonzero(totals, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = counts.sum(axis=0) / rows
        variance = ((counts - share * totals) ** 2).sum(axis=0) / rows**2 * groups / (groups - 1)
        few_groups = (stats.t.ppf(_TAIL, rows - 1) / stats.t.ppf(_TAIL, groups - 1)) ** 2
        measured = np.nan_to_num(share * (1 - share) / variance * few_groups)
        # A share of 0 or 1 shows nothing of how alike a group's rows are, so they count as copies.
        as_copies = np.nan_to_num(rows**2 / (totals**2).sum(axis=0))
    return np.asarray(np.clip(measured, as_copies, rows))


def rate(hits: Array, among: Array, groups: Array) -> Rate:
    """The share of `among` that are `hits`, with a Clopper-Pearson interval on the effective rows."""
    count, total = int((hits & among).sum()), int(among.sum())
    if not total:
        return Rate(None)
    size = float(effective_rows(np.bincount(groups, hits & among), np.bincount(groups, among)))
    share = count / total
    low = stats.beta.ppf(_TAIL, share * size, (1 - share) * size + 1) if count else 0
    high = stats.beta.ppf(1 - _TAIL, share * size + 1, (1 - share) * size) if count < total else 1
    return Rate(share, float(low), float(high), count, total)


def bootstrap(figures: Callable[[Array], Mapping[str, float]], groups: Array) -> dict[str, Estimate]:
    """`figures` of all rows, with intervals from resampling whole groups. NaN stands for undefined."""
    rows, count = np.arange(len(groups)), int(groups.max()) + 1
    rng = np.random.default_rng(0)
    draws = [
        figures(np.repeat(rows, np.bincount(rng.integers(count, size=count), minlength=count)[groups]))
        for _ in range(_RESAMPLES if count >= _MIN_GROUPS else 0)
    ]
    estimates = {}
    for name, value in figures(rows).items():
        defined = [draw[name] for draw in draws if not np.isnan(draw[name])]
        bounds = np.quantile(defined, [_TAIL, 1 - _TAIL]).tolist() if defined else []
        estimates[name] = Estimate(None) if np.isnan(value) else Estimate(float(value), *bounds)
    return estimates
