import json
from pathlib import Path

import pytest

from clef_judge import ClefJudge, Gate


@pytest.fixture
def qualify(cli, server):
    rows = [{"question": f"Q{n}", "evidence": ["x"], "answer": "Yes.", "grounded": True} for n in range(60)]
    Path("labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return lambda *more: cli("qualify", "labels.jsonl", "--url", server.url, "--cache", "cache", *more)


def test_only_a_policy_is_overwritten(qualify):
    Path("other.jsonl").write_text('{"grounded": true}')
    assert qualify("--out", "other.jsonl").code == 2
    assert Path("other.jsonl").read_text() == '{"grounded": true}'
    assert [qualify().code, qualify().code] == [0, 0]


def test_a_judge_with_its_own_threshold_can_be_qualified(qualify, server):
    qualify("--threshold", "0.7")
    assert Gate(ClefJudge(url=server.url, threshold=0.7), release="policy.json").mode == "policy"
