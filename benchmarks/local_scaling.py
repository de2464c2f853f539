"""How the embedded judge's own code grows on repetitive text, with its models off."""

from functools import partial
from itertools import product

import numpy as np

from benchmarks.scaling import seconds
from benchmarks.workload import print_table
from clef_judge._blocks import cut
from clef_judge._case import Case
from clef_judge._evidence import freeze
from clef_judge.local._head import load_head
from clef_judge.local._inference import Inference, Reading
from clef_judge.local._rulings import rule

UNITS = ["a", "1,", "the passage ", "if , ", "Aa ", "thanks, ", "(", "a.B"]
BLIND = Inference(
    lambda pairs: [Reading(0, 1, 0)] * len(pairs),
    lambda texts: [np.zeros(2, np.float32)] * len(texts),
    lambda: None,
)


def judging_seconds(part, unit, size):
    text = "x " + unit * (size // len(unit))
    said = {"question": "Why?", "evidence": "It is so.", "draft": "It is so.", part: text}
    pack = freeze(said["question"], [said["evidence"]])
    case = Case("answer", pack, "round", said["draft"], cut(said["draft"], ()))
    return seconds(partial(rule, case, load_head(), BLIND))


def main():
    found = []
    for part, unit in product(["question", "evidence", "draft"], UNITS):
        small, large = (judging_seconds(part, unit, size) for size in (4_000, 40_000))
        found.append((large / small, large, part, unit))
    print_table(
        ["Repeated to 40,000 characters", "In the", "CPU ms", "Times that at 4,000"],
        [
            [f"`{u!r}`", part, f"{s * 1000:.0f}", f"{growth:.1f}"]
            for growth, s, part, u in sorted(found)[:-6:-1]
        ],
    )


if __name__ == "__main__":
    main()
