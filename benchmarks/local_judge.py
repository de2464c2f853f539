"""LocalJudge's speed beside the plain use of the same model, with its memory and its growth.

    python benchmarks/local_judge.py DATA.jsonl [--answers 20]

The two take turns on each answer, so that a busy machine slows both alike. Each answer has its own
evidence, so that LocalJudge's caches give it nothing.
"""

import argparse
import json
import random
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sentencex
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from clef_judge import Gate, LocalJudge
from clef_judge.local._judge import NLI_MODEL

Row = dict[str, Any]


def plain_baseline() -> Callable[[Row], None]:
    """The same model in float32 through transformers: every sentence against every passage."""
    tokenizer = AutoTokenizer.from_pretrained(NLI_MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(NLI_MODEL, dtype=torch.float32).eval()

    @torch.inference_mode()
    def judge(row: Row) -> None:
        sentences = [sentence for sentence in sentencex.segment("en", row["answer"]) if sentence.strip()]
        # A batch for each passage, which leaves the baseline hardly any padding.
        for passage in row["evidence"]:
            pairs = [passage] * len(sentences), sentences
            model(**tokenizer(*pairs, padding=True, truncation=True, max_length=512, return_tensors="pt"))

    return judge


def timed(judge: Callable[[Row], None], row: Row) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    judge(row)
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--answers", type=int, default=20)
    arguments = parser.parse_args()
    with arguments.data.open(encoding="utf-8") as lines:
        rows = [row for row in map(json.loads, lines) if row["question"]]
    random.Random(0).shuffle(rows)
    warm_up, *rows = {row["group"]: row for row in rows}.values()
    judge = LocalJudge(device="cpu")
    gate = Gate(judge, deadline=3600)

    def local(row: Row) -> None:
        gate.check(question=row["question"], answer=row["answer"], evidence=row["evidence"])

    local(warm_up)
    print(f"{torch.get_num_threads()} thread(s)")
    # Before the baseline is loaded, so that the peak is LocalJudge's own.
    sample, spare = rows[: arguments.answers], rows[arguments.answers :]
    usual = tenfold = 0.0
    for first in range(0, min(30, len(spare) - 9), 10):
        row, *others = spare[first : first + 10]
        usual += timed(local, row)[1]
        forget(judge)
        padded = row["evidence"] + [passage for other in others for passage in other["evidence"]]
        tenfold += timed(local, row | {"evidence": padded})[1]
    if usual:
        print(f"Ten times the evidence takes {tenfold / usual:.1f} times the CPU time")
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB (on Linux)")

    baseline = plain_baseline()
    baseline(warm_up | {"evidence": warm_up["evidence"][:1]})
    plain, ours = np.sum([(timed(baseline, row), timed(local, row)) for row in sample], axis=0)
    for clock, before, after in zip(("wall", "CPU"), plain, ours, strict=True):
        print(
            f"{len(sample)} answers, {clock} time: baseline {len(sample) / before:.2f} a second, "
            f"LocalJudge {len(sample) / after:.2f}, {before / after:.1f} times as many"
        )


def forget(judge: LocalJudge) -> None:
    engine = judge._engine
    engine.nli._recent._values.clear()
    engine.encoder._recent._values.clear()


if __name__ == "__main__":
    main()
