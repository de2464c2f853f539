"""The labelled claims that LocalJudge's head is fitted on, each with the models' reading of it."""

import hashlib
import json
import pickle
import re
import sqlite3
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from clef_judge._blocks import Block, cut
from clef_judge._evidence import freeze
from clef_judge.evaluation._labels import read_labels
from clef_judge.evaluation._mutations import mutate
from clef_judge.local._claims import find_statements
from clef_judge.local._conversation import read_conversation
from clef_judge.local._inference import Inference
from clef_judge.local._judge import ENCODER, NLI_MODEL
from clef_judge.local._models import NliModel, SentenceEncoder, pick_device
from clef_judge.local._selection import Library
from clef_judge.local._study import Study, study
from clef_judge.local._support import Examiner

CASES = Path(__file__).with_name("local_judge_cases.toml")
MUTANTS_PER_KIND = 45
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
    teaches: bool
    """False for a repeat, and for a claim whose verdict does not rest on the head."""


def read_rows(folder: Path) -> Iterator[Row]:
    ragtruth = folder / "ragtruth_train_sample.jsonl"
    rows = read_lines(ragtruth)
    yield from ({**row, "set": f"ragtruth_{row['task']}"} for row in rows)
    for original, mutant in mutate(read_labels(ragtruth).examples, MUTANTS_PER_KIND, seed=7):
        # A character more on each side, so that a deletion marks the words beside it.
        spans = [{"start": start - 1, "end": end + 1} for start, end in mutant.spans or ()]
        yield {**rows[original], "answer": mutant.answer, "grounded": False, "spans": spans, "set": "mutants"}
    yield from ({**row, "set": "summedits"} for row in read_lines(folder / "summedits_dev.jsonl"))
    for row in read_lines(folder / "wice_dev.jsonl"):
        yield {**row, "evidence": ["\n".join(row["evidence"])], "set": "wice"}
    for number, case in enumerate(tomllib.loads(CASES.read_text("utf-8"))["case"]):
        for answer in case["good"] + case["bad"]:
            labels = {"grounded": answer in case["good"], "spans": None, "meta": {}}
            yield {**case, **labels, "answer": answer, "group": f"case-{number}", "set": "cases"}


def read_lines(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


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
    pack = freeze(row["question"] or "", row["evidence"])
    conversation, blocks = read_conversation(pack), cut(row["answer"], pack.passages)
    if any(source >= len(row["evidence"]) for block in blocks for source in block.sources):
        return
    claims = find_statements(blocks, conversation).claims
    library = Library(pack, conversation, inference)
    examiner, spans = Examiner(claims, library, conversation), bad_spans(row)
    for found in study(claims, blocks, library, inference):
        bad = spans is None or is_marked(found.claim.hypothesis, blocks[found.claim.block], spans)
        teaches = found.claim.role != "no" and not examiner.fault(found)
        if bad or row["set"] != "mutants":
            yield Example(row, found, examiner, examiner.features(found), bad, teaches)


def collect(rows: Sequence[Row], inference: Inference) -> list[Example]:
    examples = [example for row in rows for example in examples_of(row, inference)]
    seen = set()
    for example in examples:  # Edits of one summary repeat its other sentences, which should count once.
        key = example.row["group"], example.study.claim.hypothesis, example.bad
        example.teaches &= key not in seen
        seen.add(key)
    return examples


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
