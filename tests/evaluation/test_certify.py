"""The guarantee and its power, in worlds whose true risk is known exactly."""

from functools import cached_property

import numpy as np
import pytest
from scipy import stats

from clef_judge.evaluation._certify import NEVER, Outcomes, Sample, certify, groups_needed

SIMULATIONS = 1000
MAX_RISK = 0.05
# The most breaches that a true rate of 5% gives in 99 runs of this test out of 100.
ALLOWED = stats.binom.ppf(0.99, SIMULATIONS, 0.05)

_SCORES = (np.arange(20_000) + 0.5) / 20_000 * 0.7 + 0.3


class World:
    """Scores are uniform from 0.3 to 1, and an answer is bad with probability `chance(score)`."""

    def __init__(self, chance):
        self.chance = chance

    @cached_property
    def _risks(self):
        return np.cumsum(self.chance(_SCORES[::-1]))[::-1] / np.arange(len(_SCORES), 0, -1)

    def risk(self, threshold):
        return self._risks[min(np.searchsorted(_SCORES, threshold), len(_SCORES) - 1)]

    @cached_property
    def best_threshold(self):
        return _SCORES[(self._risks <= MAX_RISK) & (_SCORES >= 0.5)].min()

    def sample(self, rng, sizes, likeness=0.0):
        """Rows of a group share a `likeness` of the variance behind their scores and their labels."""
        groups = np.repeat(np.arange(len(sizes)), sizes)

        def uniform():
            shared, own = rng.normal(size=len(sizes))[groups], rng.normal(size=len(groups))
            return stats.norm.cdf(likeness**0.5 * shared + (1 - likeness) ** 0.5 * own)

        scores = 0.3 + 0.7 * uniform()
        return sample_of(scores, uniform() < self.chance(scores), groups, rng)


def sample_of(scores, bad, groups=None, rng=None):
    scores = np.asarray(scores, float)
    groups = np.arange(len(scores)) if groups is None else groups
    tickets = (rng or np.random.default_rng(0)).random(len(scores))
    return Sample.draw(
        [Outcomes(np.where(scores >= 0.5, scores, NEVER), np.asarray(bad))], groups, tickets, 0.5
    )


WORLDS = {
    "sharp judge": World(lambda s: 0.005 + 0.9 / (1 + np.exp(25 * (s - 0.55)))),
    "gradual judge": World(lambda s: 0.9 * ((1 - s) / 0.7) ** 3),
    "noisy labels": World(lambda s: 0.02 + 0.8 / (1 + np.exp(20 * (s - 0.5)))),
    # No threshold is valid, and each is as near to valid as can be: every certificate is a breach.
    "just too risky": World(lambda s: np.full_like(s, 0.0505)),
    "overconfident at the top": World(lambda s: np.where(s > 0.9, 0.09, np.where(s > 0.7, 0.025, 0.07))),
    "wavering": World(lambda s: 0.051 + 0.05 * np.sin(90 * (1 - s))),
}
SHAPES = {
    "independent": (np.ones(1000, int), 0.0),
    "grouped": (np.full(400, 5), 0.8),
    "uneven groups": (np.tile([1, 1, 2, 12], 100), 0.8),
}


def simulate(world, shape):
    rng = np.random.default_rng(7)
    return [certify(WORLDS[world].sample(rng, *SHAPES[shape]), MAX_RISK, 0.95) for _ in range(SIMULATIONS)]


def breaches(world, thresholds):
    return sum(t is not None and WORLDS[world].risk(t) > MAX_RISK for t in thresholds)


@pytest.mark.parametrize("world", ["sharp judge", "gradual judge", "noisy labels"])
def test_with_1000_independent_labels_it_is_valid_and_releases_most_of_what_it_could(world):
    thresholds = simulate(world, "independent")
    shares = [0 if t is None else (1 - t) / (1 - WORLDS[world].best_threshold) for t in thresholds]
    print(f"\n{world}: {breaches(world, thresholds)} breaches, releases {np.median(shares):.0%} of the best")
    assert breaches(world, thresholds) <= ALLOWED
    assert np.median(shares) >= 0.75


@pytest.mark.parametrize(
    ("world", "shape"),
    [
        ("just too risky", "independent"),
        ("overconfident at the top", "independent"),
        ("wavering", "independent"),
        ("sharp judge", "grouped"),
        ("just too risky", "grouped"),
        ("just too risky", "uneven groups"),
    ],
)
def test_the_guarantee_is_broken_no_more_often_than_it_allows(world, shape):
    thresholds = simulate(world, shape)
    certified = sum(t is not None for t in thresholds)
    print(f"\n{world}, {shape}: {breaches(world, thresholds)} breaches in {certified} certificates")
    assert breaches(world, thresholds) <= ALLOWED
    assert world != "sharp judge" or certified > SIMULATIONS / 2


def test_ignoring_the_groups_would_break_the_guarantee():
    """So the grouped simulations can fail."""
    rng, broken = np.random.default_rng(7), 0
    for _ in range(200):
        (setting,) = WORLDS["just too risky"].sample(rng, *SHAPES["uneven groups"]).settings
        broken += certify(sample_of(*setting), MAX_RISK, 0.95) is not None
    assert broken > stats.binom.ppf(0.99, 200, 0.05)


def test_59_flawless_answers_certify_5_percent_and_58_do_not():
    assert certify(sample_of([0.9] * 59, [False] * 59), 0.05, 0.95) == 0.5
    assert certify(sample_of([0.9] * 58, [False] * 58), 0.05, 0.95) is None


def test_copies_of_a_row_in_one_group_add_no_evidence():
    assert certify(sample_of([0.9] * 580, [False] * 580, np.arange(580) // 10), 0.05, 0.95) is None


def test_bad_answers_cannot_hide_in_one_large_group():
    groups = np.concatenate([np.arange(500), np.full(200, 500)])
    assert certify(sample_of([0.9] * 700, groups == 500, groups), 0.05, 0.95) is None


def test_the_threshold_must_hold_in_every_setting():
    rows, scores = np.arange(400), np.linspace(0.5, 1, 400)
    clean, dirty = Outcomes(scores, scores < 0), Outcomes(scores, scores < 0.7)
    assert certify(Sample.draw([clean], rows, rows, 0.5), 0.05, 0.95) == 0.5
    for settings in ([clean, dirty], [dirty, clean]):
        assert 0.68 < certify(Sample.draw(settings, rows, rows, 0.5), 0.05, 0.95) <= 0.71


def test_a_sample_with_nothing_to_release_certifies_nothing():
    sample = sample_of([0.1] * 200, [False] * 200, np.arange(200) // 2)
    assert certify(sample, 0.05, 0.95) is None
    assert groups_needed(sample, 0.05, 0.95) is None


@pytest.mark.parametrize("world", ["sharp judge", "gradual judge", "noisy labels"])
def test_the_labels_that_it_asks_for_are_usually_enough_and_not_far_too_many(world):
    rng, asked, enough = np.random.default_rng(1), [], []
    for _ in range(60):
        needed = groups_needed(WORLDS[world].sample(rng, np.ones(70, int)), MAX_RISK, 0.95)
        if needed:
            asked.append(needed)
            enough.append(
                certify(WORLDS[world].sample(rng, np.ones(needed, int)), MAX_RISK, 0.95) is not None
            )
    print(f"\n{world}: asked for {np.median(asked):.0f}, enough in {np.mean(enough):.0%}")
    assert np.mean(enough) >= 0.5
    assert np.median(asked) < 1000


def test_the_labels_still_needed_allow_for_an_unlucky_draw():
    groups = np.repeat(np.arange(40), 6)
    tickets = np.tile(np.arange(6), 40)

    def needed(bad_place):
        bad = (tickets == bad_place) & (groups < 10)
        return groups_needed(Sample.draw([Outcomes(np.full(240, 0.9), bad)], groups, tickets, 0.5), 0.2, 0.95)

    assert needed(bad_place=0) >= 90 > needed(bad_place=5)
