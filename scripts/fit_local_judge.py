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
from dataclasses import dataclass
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
from clef_judge.local._head import Head, probe_features
from clef_judge.local._inference import Inference
from clef_judge.local._judge import ENCODER, NLI_MODEL, THRESHOLD
from clef_judge.local._models import PROBED_LAYERS, NliModel, SentenceEncoder, pick_device
from clef_judge.local._selection import Library
from clef_judge.local._study import Study, study
from clef_judge.local._support import Examiner

ARTEFACT = Path(__file__).parents[1] / "src/clef_judge/local/head.json"
CASES = Path(__file__).with_name("local_judge_cases.toml")
# How much one claim of each set counts. Real RAG answers set the scale of the probabilities.
WEIGHTS = {"ragtruth_train_sample": 1.0, "summedits_dev": 0.4, "wice_dev": 0.2, "cases": 1.0}
FOLDS = 5
RIDGE = 30_000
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
    bad_tokens: np.ndarray | None
    """`None` where the data says that the claim is bad but not where."""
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


def bad_tokens(found: Study, block: Block, spans: Sequence[tuple[int, int]]) -> np.ndarray:
    """Carry labelled spans from the draft over to the tokens of the claim made from it."""
    written, claimed = list(WORD.finditer(block.text)), list(WORD.finditer(found.claim.hypothesis))
    matcher = SequenceMatcher(None, [w[0] for w in written], [w[0] for w in claimed], autojunk=False)
    marked = np.zeros(len(found.claim.hypothesis) + 1, dtype=bool)
    for first, second, size in matcher.get_matching_blocks():
        for source, target in zip(written[first : first + size], claimed[second:], strict=False):
            at = block.start + source.start()
            marked[target.start() : target.end()] = any(start <= at < end for start, end in spans)
    return np.array([marked[start:end].any() for start, end in found.reading.offsets])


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
        tokens = None if spans is None else bad_tokens(found, blocks[found.claim.block], spans)
        bad = tokens is None or bool(tokens.any())
        weight = 0 if found.claim.role == "no" else WEIGHTS[row["set"]]
        yield Example(row, found, examiner, examiner.features(found), bad, tokens, weight)


def collect(rows: Sequence[Row], inference: Inference) -> list[Example]:
    examples = [example for row in rows for example in examples_of(row, inference)]
    seen = set()
    for example in examples:  # Edits of one summary repeat its other sentences, which should count once.
        key = example.row["group"], example.study.claim.hypothesis, example.bad
        example.weight *= key not in seen
        seen.add(key)
    return examples


class Probes:
    """Ridge regressions from a token's states to whether it is unsupported, for any choice of folds."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._sums = []
        for fold in range(FOLDS):
            own = [e for e in examples if e.fold == fold and e.weight and e.bad_tokens is not None]
            states = np.concatenate([e.study.reading.states for e in own]).astype(np.float32)
            states = np.column_stack([states, np.ones(len(states), np.float32)])
            # A short wrong span matters as much as a long one.
            weights = [np.where(e.bad_tokens, max(1, 8 / max(1, e.bad_tokens.sum())), 1) for e in own]
            scale = np.sqrt(np.concatenate(weights), dtype=np.float32)
            states *= scale[:, None]
            self._sums.append(
                (states.T @ states, states.T @ (np.concatenate([e.bad_tokens for e in own]) * scale))
            )
        self._fitted: dict[frozenset[int], np.ndarray] = {}

    def without(self, *folds: int) -> np.ndarray:
        if (key := frozenset(folds)) not in self._fitted:
            kept = [sums for fold, sums in enumerate(self._sums) if fold not in key]
            gram, moments = (sum(part).astype(np.float64) for part in zip(*kept, strict=True))
            gram[np.diag_indices(len(gram) - 1)] += RIDGE
            self._fitted[key] = np.linalg.solve(gram, moments).astype(np.float32)
        return self._fitted[key]


def fit_head(examples: Sequence[Example], probes: Probes | None, *held_out: int) -> Head:
    """The head weighs scores from probes that never saw the claim, as it will in use."""
    kept = [example for example in examples if example.weight and example.fold not in held_out]
    rows = [
        e.features | (probe_features(e.study.reading, probes.without(e.fold, *held_out)) if probes else {})
        for e in kept
    ]
    table = np.array([list(row.values()) for row in rows], dtype=float)
    spread = table.std(0) + 0.05
    model = LogisticRegression(C=0.1, max_iter=1000)
    model.fit(table / spread, [not e.bad for e in kept], sample_weight=[e.weight for e in kept])
    weights = dict(zip(rows[0], (model.coef_[0] / spread).round(4).tolist(), strict=True))
    return Head(weights, round(float(model.intercept_[0]), 4), probes.without(*held_out) if probes else None)


def cross_validate(examples: Sequence[Example], probes: Probes | None) -> list[float]:
    heads = [fit_head(examples, probes, fold) for fold in range(FOLDS)]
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


def load_models(cache: str) -> tuple[Inference, str]:
    nli, encoder = NliModel(NLI_MODEL, pick_device(None)), SentenceEncoder(ENCODER, pick_device(None))
    store = sqlite3.connect(cache, timeout=60)
    store.execute("create table if not exists kept (key text primary key, value blob)")
    read = cached(store, [nli.fingerprint, PROBED_LAYERS], nli.read)
    return Inference(read, cached(store, encoder.fingerprint, encoder.embed), lambda: None), nli.fingerprint


def write(examples: Sequence[Example], probes: Probes, fingerprint: str) -> None:
    default, other = fit_head(examples, probes), fit_head(examples, None)
    artefact = {
        "fitted_on": WEIGHTS,
        "nli_model": fingerprint,
        "default_model": {"weights": default.weights, "bias": default.bias},
        "any_model": {"weights": other.weights, "bias": other.bias},
        "probe": [round(weight, 6) for weight in probes.without().tolist()],
    }
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in artefact.items())
    ARTEFACT.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", default="", help="a file of your own in which to keep the models' outputs")
    arguments = parser.parse_args()
    inference, fingerprint = load_models(arguments.cache)
    examples = collect(list(read_rows(arguments.data)), inference)
    probes = Probes(examples)
    for title, used in (("The default model", probes), ("Without the probe, as for any other model", None)):
        print(f"{title}; block checks only, at {THRESHOLD}:")
        report(examples, cross_validate(examples, used))
    write(examples, probes, fingerprint)


if __name__ == "__main__":
    main()
