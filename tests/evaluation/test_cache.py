import os
import subprocess
import sys
import threading

import pytest

from clef_judge import Budget, Gate, JudgeError, Reason, StoreError
from clef_judge.evaluation import evaluate, qualify
from clef_judge.testing import SystemOneServer


def test_eval_and_qualify_share_verdicts_whatever_the_labels(row, labels, scoring_judge):
    rows, judge = [row(90), row(20), row(answer="Fine. It scores 5 points.")], scoring_judge(tokens=7)
    first = evaluate(Gate(judge), labels(rows))
    assert len(judge.cases) == 4
    again = evaluate(Gate(judge), labels(rows))
    relabelled = labels({**row, "grounded": False, "id": None} for row in rows[::-1])
    qualify(Gate(judge, pipeline_version="2"), relabelled, max_risk=0.1)
    assert len(judge.cases) == 4
    assert again.to_dict()["rows"] == first.to_dict()["rows"]
    assert again.variants["D"].input_tokens == 28


@pytest.mark.parametrize(
    "change",
    [
        {"question": "Other?"},
        {"evidence": ["Other."]},
        {"answer": "Other."},
        {"facts": ["tier: gold"]},
        {"history": [{"role": "user", "content": "Hi"}]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_row_is_judged_again(row, labels, scoring_judge, change):
    original, judge = row(), scoring_judge()
    for version in (original, original | change):
        evaluate(Gate(judge), labels([version]))
    assert len(judge.cases) == 2


def test_another_fingerprint_or_rejudge_is_judged_again(row, labels, scoring_judge):
    path, judge = labels([row()]), scoring_judge()
    evaluate(Gate(judge), path)
    evaluate(Gate(judge), path, rejudge=True)
    judge.threshold = 0.6
    evaluate(Gate(judge), path)
    assert len(judge.cases) == 3


@pytest.mark.parametrize("failure", [JudgeError("Down."), {"block.0": 1.5}], ids=["outage", "malformed"])
def test_errors_are_not_kept(row, labels, scoring_judge, failure):
    path = labels([row(), row(answer="Unlucky.")])
    assert evaluate(Gate(scoring_judge(lambda case: failure if "Unl" in case.draft else {})), path).errors
    judge = scoring_judge()
    assert not evaluate(Gate(judge), path).errors
    assert [case.draft for case in judge.cases] == ["Unlucky."]


@pytest.mark.parametrize("reason", [Reason.AUTHENTICATION, Reason.JUDGE_UNAVAILABLE])
def test_a_dead_judge_stops_the_run(row, labels, scoring_judge, reason):
    judge = scoring_judge(lambda case: JudgeError("No.", reason), latency=0.01)
    with pytest.raises(JudgeError, match="resume") as caught:
        evaluate(Gate(judge), labels(row() for _ in range(500)))
    assert caught.value.reason is reason
    assert len(judge.cases) < 500


def test_the_gates_budget_applies(row, labels, scoring_judge):
    judge = scoring_judge(tokens=10)
    with pytest.raises(JudgeError, match="Budget"):
        evaluate(Gate(judge, budget=Budget(tokens=30)), labels(row() for _ in range(9)))
    assert len(judge.cases) == 3


def test_rows_are_judged_concurrently(row, labels, scoring_judge):
    together = threading.Barrier(3, timeout=30)
    judge = scoring_judge(lambda case: {"block.0": 0.9 + 0 * together.wait()})
    assert not evaluate(Gate(judge), labels(row() for _ in range(6)), concurrency=3).errors


@pytest.mark.skipif(os.name != "posix", reason="file modes are POSIX's")
def test_the_cache_is_private_and_holds_no_text(row, labels, scoring_judge, cache):
    evaluate(Gate(scoring_judge()), labels([row()]))
    (file,) = cache.iterdir()
    assert (cache.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert b"Team" not in file.read_bytes()


def test_a_damaged_cache_is_named(row, labels, scoring_judge, cache):
    path = labels([row()])
    evaluate(Gate(scoring_judge()), path)
    next(cache.iterdir()).write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match="Delete it"):
        evaluate(Gate(scoring_judge()), path)


def test_a_killed_run_pays_again_only_for_the_call_in_flight(row, labels):
    path = labels(row() for _ in range(8))

    def kill_on_the_fifth(request):
        if len(seen) == 4:
            process.kill()
        seen.append(request)

    seen = []
    with SystemOneServer(faults=kill_on_the_fifth) as server:
        command = [sys.executable, "-c", "from clef_judge.cli import main; main()", "eval", path]
        command += ["--url", server.url, "--concurrency", "1"]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        assert process.wait(120) != 0
        resumed = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "4 first drafts still need the judge" in resumed.stderr
    assert len(seen) == 9
