"""Fit LocalJudge's head, and write it to src/clef_judge/local/head.json.

    python scripts/fit_local_judge.py DATA_FOLDER [--cache FILE]

The folder holds ragtruth_train_sample.jsonl, summedits_dev.jsonl and wice_dev.jsonl. The figures printed are
cross-validated by group.
"""

import argparse
import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from local_judge_examples import Example, collect, load_models, read_rows
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from clef_judge.local._head import Head
from clef_judge.local._judge import NLI_MODEL, THRESHOLD

ARTEFACT = Path(__file__).parents[1] / "src/clef_judge/local/head.json"
# How much one claim of each set counts.
WEIGHTS = {
    "ragtruth_qa": 1.0,
    "mutants": 0.2,
    "ragtruth_summary": 0.5,
    "summedits": 0.2,
    "wice": 0.2,
    "cases": 0.5,
}
# Each of these has a share of bad claims that its makers chose. An intercept of its own takes that up and is
# then dropped, so that real RAG answers set the scale of the probabilities.
OWN_INTERCEPT = ("ragtruth_summary", "summedits", "wice", "cases")
FOLDS = 5
MOST_RELEASED, MOST_LOST = 0.25, 0.2

Scored = Sequence[tuple[Example, float]]


def fit_head(examples: Sequence[Example]) -> Head:
    examples = [example for example in examples if example.teaches]
    table = np.array([list(example.features.values()) for example in examples], dtype=float)
    spread = table.std(0) + 0.05
    # Large enough that the penalty hardly touches them.
    intercepts = [[5 * (example.row["set"] == name) for name in OWN_INTERCEPT] for example in examples]
    model = LogisticRegression(C=0.1, max_iter=5000, tol=1e-8).fit(
        np.hstack([table / spread, intercepts]),
        [not example.bad for example in examples],
        sample_weight=[WEIGHTS[example.row["set"]] for example in examples],
    )
    weights = (model.coef_[0][: len(spread)] / spread).round(3).tolist()
    return Head(dict(zip(examples[0].features, weights, strict=True)), round(float(model.intercept_[0]), 3))


def cross_validate(examples: Sequence[Example]) -> Scored:
    def fold(example: Example) -> int:
        return zlib.crc32(example.row["group"].encode()) % FOLDS

    heads = [fit_head([example for example in examples if fold(example) != left]) for left in range(FOLDS)]
    return [(example, example.examiner.support(example.study, heads[fold(example)])) for example in examples]


def answer_scores(scored: Scored) -> dict[str, tuple[list[float], list[float]]]:
    """For each set, the scores of its good answers and of its bad ones.

    The good QA answers come mostly from the writers that copy most, so they are too easy. "Mended" adds each
    bad one without its marked claims, as a good answer in a freer style.
    """
    answers = defaultdict(list)
    for example, support in scored:
        answers[id(example.row)].append((example, support))
    scores: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for claims in answers.values():
        row, score = claims[0][0].row, min(support for _, support in claims)
        scores[row["set"]][not row["grounded"]].append(score)
        if row["set"] == "ragtruth_qa":
            scores["ragtruth_qa, mended"][not row["grounded"]].append(score)
            kept = [support for example, support in claims if not example.bad]
            if 0 < len(kept) < len(claims):
                scores["ragtruth_qa, mended"][0].append(min(kept))
    return scores


def error_rates(good: Sequence[float], bad: Sequence[float], threshold: float) -> tuple[float, float]:
    """The shares of bad answers released and of good answers lost."""
    return float(np.mean(np.array(bad) >= threshold)), float(np.mean(np.array(good) < threshold))


def report(scored: Scored) -> None:
    scores = answer_scores(scored)
    print(f"Block checks only, at {THRESHOLD}:")
    for name, (good, bad) in scores.items():
        if not good:
            print(f"  {name:22} bad released {np.mean(np.array(bad) >= THRESHOLD):4.0%}")
            continue
        released, lost = error_rates(good, bad, THRESHOLD)
        area = roc_auc_score([1] * len(good) + [0] * len(bad), good + bad)
        print(f"  {name:22} bad released {released:4.0%}  good lost {lost:4.0%}  AUROC {area:.3f}")

    def shortfall(threshold: float) -> float:
        released, lost = error_rates(*scores["ragtruth_qa, mended"], threshold)
        return max(released / MOST_RELEASED, lost / MOST_LOST)

    best = min((step / 100 for step in range(50, 100)), key=shortfall)
    print(f"The threshold that comes closest to both aims on the mended answers is {best}.")
    real = np.array([(support, not e.bad) for e, support in scored if e.row["set"] == "ragtruth_qa"])
    for low, high in ((0, 0.25), (0.25, 0.5), (0.5, 0.75), (0.75, 0.9), (0.9, 1.01)):
        band = real[(low <= real[:, 0]) & (real[:, 0] < high)]
        print(
            f"  {len(band):5} QA claims given {band[:, 0].mean():.2f}: {band[:, 1].mean():.2f} are supported"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", default="", help="a file of your own in which to keep the models' outputs")
    arguments = parser.parse_args()
    examples = collect(list(read_rows(arguments.data)), load_models(arguments.cache))
    artefact = {"model": NLI_MODEL, "fitted_on": WEIGHTS, **asdict(fit_head(examples))}
    ARTEFACT.write_text(json.dumps(artefact, indent=2) + "\n", "utf-8")
    report(cross_validate(examples))


if __name__ == "__main__":
    main()
