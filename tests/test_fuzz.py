"""The fuzzer's targets on its seeds and on seeded mutations of them, so that they hold without atheris."""

import random

import pytest

from fuzz import targets


@pytest.mark.parametrize("name", targets.SEEDS)
def test_the_target_holds_for_spliced_seeds(name):
    rng, seeds = random.Random(0), targets.SEEDS[name]
    for _ in range(1000):
        data, donor = bytearray(rng.choice(seeds)), rng.choice(seeds)
        for _ in range(rng.randrange(4)):
            at, start = rng.randrange(len(data) + 1), rng.randrange(len(donor))
            data[at : at + rng.randrange(4)] = donor[start : start + rng.randrange(6)]
        getattr(targets, name)(bytes(data))
