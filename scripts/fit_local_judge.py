"""Fit LocalJudge's head, and write it to src/clef_judge/local/head.json.

    python scripts/fit_local_judge.py DATA_FOLDER [--cache FILE]

The folder holds the three files in `WEIGHTS`. The figures printed are cross-validated by group.
"""

import argparse
import hashlib
import json
import pickle
import re
import sqlite3
import tomllib
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from clef_judge._blocks import Block, cut
from clef_judge._evidence import freeze
from clef_judge.local._claims import find_statements
from clef_judge.local._conversation import read_conversation
from clef_judge.local._head import Head
from clef_judge.local._inference import Inference
from clef_judge.local._judge import ENCODER, NLI_MODEL, THRESHOLD
from clef_judge.local._models import NliModel, SentenceEncoder, pick_device
from clef_judge.local._selection import Library
from clef_judge.local._study import Study, study
from clef_judge.local._support import Examiner

ARTEFACT = Path(__file__).parents[1] / "src/clef_judge/local/head.json"
CASES = Path(__file__).with_name("local_judge_cases.toml")
# How much one claim of each set counts. Real RAG answers set the scale of the probabilities.
WEIGHTS = {"ragtruth_train_sample": 1.0, "summedits_dev": 0.2, "wice_dev": 0.2, "cases": 1.0}
FOLDS = 5
WORD = re.compile(r"\w+")

Row = dict[str, Any]


@dataclass
class Example:
    """One claim of one answer."""

    row: Row
    study: Study
    examiner: Examiner
    features: dict[str, float]
    bad: bool
    weight: float

    @property
    def fold(self) -> int:
        return zlib.crc32(self.row["group"].encode()) % FOLDS


def read_rows(folder: Path) -> Iterator[Row]:
    for name in list(WEIGHTS)[:-1]:
        with (folder / f"{name}.jsonl").open(encoding="utf-8") as lines:
            yield from ({**json.loads(line), "set": name} for line in lines)
    for number, case in enumerate(tomllib.loads(CASES.read_text("utf-8"))["case"]):
        for answer in case["good"] + case["bad"]:
            labels = {"grounded": answer in case["good"], "spans": None, "meta": {}}
            yield {**case, **labels, "answer": answer, "group": f"case-{number}", "set": "cases"}


def bad_spans(row: Row) -> list[tuple[int, int]] | None:
    """Where an answer is wrong: as labelled, or where it differs from the summary that it is an edit of."""
    if row["grounded"]:
        return []
    if row["spans"]:
        return [(span["start"], span["end"]) for span in row["spans"]]
    if not (seed := row["meta"].get("seed_summary")):
        return None
    said = list(WORD.finditer(row["answer"]))
    edits = SequenceMatcher(
        None, WORD.findall(seed), [word[0] for word in said], autojunk=False
    ).get_opcodes()
    edited = [
        said[min(first, len(said) - 1) : max(last, first + 1)]
        for tag, _, _, first, last in edits
        if tag != "equal"
    ]
    return [(run[0].start(), run[-1].end()) for run in edited]


def is_marked(claim: str, block: Block, spans: Sequence[tuple[int, int]]) -> bool:
    """Whether any of the words that `claim` takes from `block` lies in a span."""
    written = list(WORD.finditer(block.text))
    matcher = SequenceMatcher(None, [word[0] for word in written], WORD.findall(claim), autojunk=False)
    taken = (
        word for first, _, size in matcher.get_matching_blocks() for word in written[first : first + size]
    )
    return any(start <= block.start + word.start() < end for word in taken for start, end in spans)


def examples_of(row: Row, inference: Inference) -> Iterator[Example]:
    evidence = ["\n".join(row["evidence"])] if row["set"] == "wice_dev" else row["evidence"]
    pack = freeze(row["question"] or "", evidence)
    conversation, blocks = read_conversation(pack), cut(row["answer"], pack.passages)
    if any(source >= len(evidence) for block in blocks for source in block.sources):
        return
    claims = find_statements(blocks, conversation).claims
    library = Library(pack, conversation, inference)
    examiner, spans = Examiner(claims, library, conversation), bad_spans(row)
    for found in study(claims, blocks, library, inference):
        bad = spans is None or is_marked(found.claim.hypothesis, blocks[found.claim.block], spans)
        weight = 0 if found.claim.role == "no" else WEIGHTS[row["set"]]
        yield Example(row, found, examiner, examiner.features(found), bad, weight)


def collect(rows: Sequence[Row], inference: Inference) -> list[Example]:
    examples = [example for row in rows for example in examples_of(row, inference)]
    seen = set()
    for example in examples:  # Edits of one summary repeat its other sentences, which should count once.
        key = example.row["group"], example.study.claim.hypothesis, example.bad
        example.weight *= key not in seen
        seen.add(key)
    return examples


def fit_head(examples: Sequence[Example]) -> Head:
    table = np.array([list(example.features.values()) for example in examples], dtype=float)
    spread = table.std(0) + 0.05
    model = LogisticRegression(C=0.1, max_iter=1000, tol=1e-8)
    model.fit(table / spread, [not e.bad for e in examples], sample_weight=[e.weight for e in examples])
    weights = dict(zip(examples[0].features, (model.coef_[0] / spread).round(3).tolist(), strict=True))
    return Head(weights, round(float(model.intercept_[0]), 3))


def cross_validate(examples: Sequence[Example]) -> list[float]:
    heads = [fit_head([example for example in examples if example.fold != fold]) for fold in range(FOLDS)]
    return [example.examiner.support(example.study, heads[example.fold]) for example in examples]


def report(examples: Sequence[Example], support: Sequence[float]) -> None:
    answers: dict[str, dict[int, tuple[bool, float]]] = {}
    for example, probability in zip(examples, support, strict=True):
        row = example.row
        scores = answers.setdefault(f"{row['set']} {row.get('task', '')}", {})
        scores[id(row)] = row["grounded"], min(probability, scores.get(id(row), (True, 1.0))[1])
    for name, scores in answers.items():
        good, score = map(np.array, zip(*scores.values(), strict=True))
        print(
            f"  {name:30} AUROC {roc_auc_score(good, score):.3f}"
            f"  bad released {(score[~good] >= THRESHOLD).mean():4.0%}"
            f"  good lost {(score[good] < THRESHOLD).mean():4.0%}"
        )
    real = np.array(
        [(p, not e.bad) for e, p in zip(examples, support, strict=True) if e.row.get("task") == "qa"]
    )
    for low, high in ((0, 0.25), (0.25, 0.5), (0.5, 0.75), (0.75, 0.9), (0.9, 1.01)):
        band = real[(low <= real[:, 0]) & (real[:, 0] < high)]
        print(
            f"  {len(band):5} QA claims given {band[:, 0].mean():.2f}: {band[:, 1].mean():.2f} are supported"
        )


def cached(store: sqlite3.Connection, model: object, compute: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a model's outputs in `store`, so that fitting again costs no inference."""

    def look_up(inputs: Sequence[Any]) -> list[Any]:
        keys = [hashlib.sha256(json.dumps([model, item]).encode()).hexdigest() for item in inputs]
        rows = {key: store.execute("select value from kept where key = ?", [key]).fetchone() for key in keys}
        found = {key: pickle.loads(row[0]) for key, row in rows.items() if row}
        if new := {key: item for key, item in zip(keys, inputs, strict=True) if key not in found}:
            found.update(zip(new, compute(list(new.values()), lambda: None), strict=True))
            with store:
                store.executemany(
                    "replace into kept values (?, ?)", [(k, pickle.dumps(found[k])) for k in new]
                )
        return [found[key] for key in keys]

    return look_up


def load_models(cache: str) -> Inference:
    nli, encoder = NliModel(NLI_MODEL, pick_device(None)), SentenceEncoder(ENCODER, pick_device(None))
    store = sqlite3.connect(cache, timeout=60)
    store.execute("create table if not exists kept (key text primary key, value blob)")
    read, embed = cached(store, nli.fingerprint, nli.read), cached(store, encoder.fingerprint, encoder.embed)
    return Inference(read, embed, lambda: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", default="", help="a file of your own in which to keep the models' outputs")
    arguments = parser.parse_args()
    examples = collect(list(read_rows(arguments.data)), load_models(arguments.cache))
    print(f"Block checks only, at {THRESHOLD}:")
    report(examples, cross_validate(examples))
    artefact = {"model": NLI_MODEL, "fitted_on": WEIGHTS, **asdict(fit_head(examples))}
    ARTEFACT.write_text(json.dumps(artefact, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    main()
