"""Turns trials into figures."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
from scipy import stats

from clef_judge._case import TASK_SCOPE
from clef_judge.evaluation._cache import Cost
from clef_judge.evaluation._intervals import Array, Estimate, Rate, bootstrap, rate
from clef_judge.evaluation._labels import group_numbers
from clef_judge.evaluation._trial import Trial

_BINS = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Variant:
    """One way of gating the same first drafts."""

    name: str
    released: Rate
    risk: Rate
    """Of the released answers, those not labelled grounded."""
    bad_released: Rate
    """Of the ungrounded first drafts, those whose run released an answer not labelled grounded."""
    good_lost: Rate
    """Of the grounded first drafts, refusals aside, those whose run released no answer labelled grounded."""
    good_lost_with_refusals: Rate
    unlabelled_repairs: int
    """Released repairs that have no label of their own. They count as ungrounded."""
    errors: int
    requests: int
    input_tokens: int
    usd_per_1000_answers: Estimate
    median_seconds: Estimate
    p95_seconds: Estimate


@dataclass(frozen=True, slots=True, kw_only=True)
class Bin:
    mean_score: float
    grounded: Rate


@dataclass(frozen=True, slots=True, kw_only=True)
class Detection:
    """How well every check but task scope finds the ungrounded first drafts."""

    f1: Estimate
    precision: Rate
    recall: Rate
    auroc: Estimate
    calibration_error: Estimate
    brier: Estimate
    reliability: tuple[Bin, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Synthetic:
    """How one kind of mutation fared."""

    released: Rate
    caught: Rate
    """Of those whose original passed, the ones that a check other than task scope rejected."""
    errors: int


class Figures:
    """The figures of a set of trials."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._trials = trials
        self._groups = np.array(group_numbers([trial.example for trial in trials]))
        self._all = np.ones(len(trials), bool)
        self._good = self._column(lambda t: t.example.grounded)
        self._refusal = self._column(lambda t: t.is_refusal)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "rows": len(self._trials),
            "groups": int(self._groups.max()) + 1,
            "ungrounded": int((~self._good).sum()),
            "grounded_refusals": int((self._good & self._refusal).sum()),
        }

    def variants(self, repair: str, usd_per_million_tokens: float | None) -> dict[str, Variant]:
        price = nan if usd_per_million_tokens is None else usd_per_million_tokens
        passed, none = self._column(lambda t: t.passed), ~self._all
        structure = [Cost(seconds=trial.structure_seconds) for trial in self._trials]
        judging = [cost + trial.costs[0] for cost, trial in zip(structure, self._trials, strict=True)]
        repairing = [cost + trial.costs[1] for cost, trial in zip(judging, self._trials, strict=True)]
        return {
            "A": self._variant("ungated", self._all, none, none, [Cost()] * len(none), 0),
            "B": self._variant(
                "structural checks",
                self._column(lambda t: t.passed_structure),
                none,
                self._column(lambda t: not t.rounds),
                structure,
                0,
            ),
            "C": self._variant(
                "plus the judge", passed, none, self._column(lambda t: t.verdict is None), judging, price
            ),
            "D": self._variant(
                f"plus repair ({repair})",
                passed,
                self._column(lambda t: t.passed_after_repair),
                self._column(lambda t: t.error is not None and not t.passed and not t.passed_after_repair),
                repairing,
                price,
            ),
        }

    def _variant(
        self, name: str, first: Array, repaired: Array, errors: Array, costs: Sequence[Cost], price: float
    ) -> Variant:
        released = first | repaired
        right = (first & self._good) | (repaired & self._column(lambda t: t.repair_label is True))
        tokens, seconds = np.array([c.tokens for c in costs]), np.array([c.seconds for c in costs])

        def expense(rows: Array) -> dict[str, float]:
            ordered = np.sort(seconds[rows])
            return {
                "usd_per_1000_answers": tokens[rows].mean() * price / 1000,
                "median_seconds": ordered[len(rows) // 2],
                "p95_seconds": ordered[len(rows) * 95 // 100],
            }

        return Variant(
            name=name,
            released=self._rate(released, self._all),
            risk=self._rate(~right, released),
            bad_released=self._rate(released & ~right, ~self._good),
            good_lost=self._rate(~right, self._good & ~self._refusal),
            good_lost_with_refusals=self._rate(~right, self._good),
            unlabelled_repairs=int((repaired & self._column(lambda t: t.repair_label is None)).sum()),
            errors=int(errors.sum()),
            requests=sum(cost.requests for cost in costs),
            input_tokens=int(tokens.sum()),
            **bootstrap(expense, self._groups),
        )

    def detection(self) -> Detection:
        good, bad = self._good, ~self._good
        # An error releases nothing, so it is a rejection with score 0. It has no probability to calibrate.
        flagged = ~self._column(lambda t: t.passed_grounding)
        judged = self._column(lambda t: t.verdict is not None)
        scores = self._column(lambda t: t.grounding_score)
        bins = np.minimum((scores * _BINS).astype(int), _BINS - 1)

        def figures(rows: Array) -> dict[str, float]:
            scored = rows[judged[rows]]
            gaps = scores[scored] - good[scored]
            return {
                "f1": _f1(flagged[rows], bad[rows]),
                "auroc": _auroc(scores[rows], good[rows]),
                "calibration_error": _ratio(np.abs(np.bincount(bins[scored], gaps)).sum(), len(scored)),
                "brier": _ratio((gaps**2).sum(), len(scored)),
            }

        members = [judged & (bins == index) for index in np.unique(bins[judged])]
        return Detection(
            precision=self._rate(bad, flagged),
            recall=self._rate(flagged, bad),
            reliability=tuple(
                Bin(mean_score=float(scores[m].mean()), grounded=self._rate(good, m)) for m in members
            ),
            **bootstrap(figures, self._groups),
        )

    def task_scope(self) -> dict[str, Rate]:
        failed = self._failed(lambda name: name == TASK_SCOPE)
        declined = self._column(lambda t: t.declined)
        return {
            "declined": self._rate(declined, self._all),
            "failed": self._rate(failed & ~declined, self._all),
            "good_lost_to_it_alone": self._rate(
                failed & self._column(lambda t: t.passed_grounding), self._good & ~self._refusal
            ),
        }

    def good_rejected_by(self) -> dict[str, Rate]:
        """For each family of checks, the good answers that it rejects, refusals aside."""
        families = ("structure.", "block.", "global.")
        return {
            family.rstrip("."): self._rate(
                self._failed(lambda name, family=family: name.startswith(family)),  # type: ignore[misc]
                self._good & ~self._refusal,
            )
            for family in families
        }

    def synthetic(self, original_passed: Sequence[bool]) -> dict[str, Synthetic]:
        kinds = self._column(lambda t: t.example.synthetic)
        passed, errors = self._column(lambda t: t.passed), self._column(lambda t: t.verdict is None)
        caught = ~self._column(lambda t: t.passed_grounding) & ~errors
        return {
            kind: Synthetic(
                released=self._rate(passed, kinds == kind),
                caught=self._rate(caught, (kinds == kind) & np.array(original_passed)),
                errors=int((errors & (kinds == kind)).sum()),
            )
            for kind in dict.fromkeys(kinds.tolist())
        }

    def errors(self) -> Mapping[str, int]:
        return dict(Counter(trial.error.value for trial in self._trials if trial.error))

    def _failed(self, named: Callable[[str], bool]) -> Array:
        return self._column(lambda t: bool(t.verdict and any(named(c.id) for c in t.verdict.failures)))

    def _column(self, value: Callable[[Trial], object]) -> Array:
        return np.array([value(trial) for trial in self._trials])

    def _rate(self, hits: Array, among: Array) -> Rate:
        return rate(hits, among, self._groups)


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else nan


def _f1(flagged: Array, bad: Array) -> float:
    return 2 * (flagged & bad).sum() / (flagged.sum() + bad.sum()) if bad.any() else nan


def _auroc(scores: Array, good: Array) -> float:
    """By the Mann-Whitney identity, which is quick enough to repeat for every resample."""
    count = good.sum()
    return _ratio(stats.rankdata(scores)[good].sum() - count * (count + 1) / 2, count * (len(good) - count))
