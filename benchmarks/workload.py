"""The inputs that benchmarks time: real RAGTruth QA answers, as they are and ten to a row."""

import argparse
import json
import random
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).parents[2] / "shared/data/ragtruth_train_sample.jsonl"


class Row(NamedTuple):
    question: str
    evidence: list[str]
    answer: str


def parser(description):
    found = argparse.ArgumentParser(description=description)
    found.add_argument("--data", type=Path, default=DATA, help="JSON Lines of question, evidence and answer")
    found.add_argument("--seed", type=int, default=0)
    return found


def sample(options, count, scale=1):
    """`count` rows, each made of `scale` real ones. Drafts that code rejects cost less, so are left out."""
    from clef_judge import Gate
    from clef_judge.testing import FakeJudge

    with options.data.open(encoding="utf-8") as lines:
        rows = [
            Row(r["question"], r["evidence"], r["answer"]) for r in map(json.loads, lines) if r["question"]
        ]
    gate, rng, chosen = Gate(FakeJudge()), random.Random(options.seed), []
    while len(chosen) < count:
        parts = rng.sample(rows, scale)
        evidence = [passage for part in parts for passage in part.evidence]
        row = Row(parts[0].question, evidence, "\n\n".join(part.answer for part in parts))
        if row not in chosen and gate.check(question="", evidence=evidence, answer=row.answer).passed:
            chosen.append(row)
    return chosen


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()
