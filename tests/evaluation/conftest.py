import json
import re

import pytest
from typer.testing import CliRunner

from clef_judge.cli import app
from clef_judge.testing import FakeJudge, SystemOneServer

_SCORE = re.compile(r"scores (\d+) points")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLEF_JUDGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def row():
    """Makes a row whose answer tells the simulated judges what to score it, in percent."""
    count = 0

    def make(score=99, grounded=True, **fields):
        nonlocal count
        count += 1
        return {
            "id": f"r{count}",
            "question": f"How did team {count} do?",
            "evidence": [f"Team {count} played."],
            "answer": f"Team {count} scores {score} points.",
            "grounded": grounded,
            **fields,
        }

    return make


@pytest.fixture
def labels(tmp_path):
    def write(rows):
        path = tmp_path / "labels.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path

    return write


@pytest.fixture
def scoring_judge():
    """Makes a judge that scores each block as it says. `override` may change a case's answers, or fail it."""

    def make(override=lambda case: {}, **options):
        def answers(case):
            if isinstance(changes := override(case), Exception):
                return changes
            found = {f"block.{i}": _SCORE.search(block.text) for i, block in enumerate(case.blocks)}
            return {name: int(score[1]) / 100 for name, score in found.items() if score} | changes

        return FakeJudge(script=answers, **{"decline": "cannot say", **options})

    return make


@pytest.fixture
def server():
    def answer(state, name, question):
        score = _SCORE.search(str(question)) if name.startswith("block.") else None
        return int(score[1]) / 100 if score else None

    with SystemOneServer(answer=answer) as running:
        yield running


@pytest.fixture
def cli(server):
    return lambda *args: CliRunner().invoke(
        app, [*map(str, args), "--url", server.url], catch_exceptions=False
    )
