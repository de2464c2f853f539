import hashlib
import json
import os
import subprocess
import sys

import langsmith
import pytest

from clef_judge import Gate, JudgeError
from clef_judge.adapters import Step, adrive, check_flow, drive, langsmith_trace, run_flow
from clef_judge.testing import FakeJudge
from tests.langsmith_server import LangSmithServer

QUESTION = "When did the bridge open?"
EVIDENCE = ["The Orme bridge opened in 1932."]
GOOD, BAD = "It opened in 1932 [1].", "It opened in 1899 [1]."


@pytest.fixture
def server():
    with LangSmithServer() as server:
        yield server


def writer_of(*drafts):
    remaining = list(drafts)

    def writer(prompt):
        return (yield Step(langsmith.traceable(lambda: remaining.pop(0), name="writer")))

    return writer


def traced(gate, *drafts):
    with langsmith_trace("gate", {"question": QUESTION}) as tracers:
        return (yield from run_flow(gate, QUESTION, EVIDENCE, None, writer_of(*drafts), tracers=tracers))


def gate_of(judge=None, **options):
    return Gate(judge or FakeJudge(reject="1899", tokens=7), **{"release": "unqualified", **options})


def scores(server):
    assert len({item["key"] for item in server.feedback}) == len(server.feedback)
    return {item["key"]: item["score"] for item in server.feedback}


@pytest.mark.parametrize("use_async", [False, True])
async def test_a_repaired_run_is_one_readable_trace(server, use_async):
    with server.tracing():
        flow = traced(gate_of(), BAD, GOOD)
        outcome = await adrive(flow) if use_async else drive(flow)
    root = server.run("gate")
    stages = server.children(root)
    assert [run["name"] for run in stages] == [
        *("freeze", "draft", "structure", "judge", "repair", "structure", "judge", "release")
    ]
    assert {run["trace_id"] for run in server.runs} == {root["id"]}
    assert all(run["end_time"] for run in server.runs)
    assert [run["name"] for run in server.children(server.run("repair"))] == ["writer"]
    rejected = stages[3]
    assert rejected["inputs"]["draft"] == BAD
    assert rejected["outputs"]["verdict"]["checks"][0]["probabilities"]["contradicted"] == 0.99
    assert rejected["extra"]["metadata"]["clef_failed"] == "block.0"
    assert root["outputs"] == outcome.to_dict()
    expected = {
        "clef_status": "released",
        "clef_run_id": outcome.run_id,
        "clef_repaired": True,
        "clef_labels": "pass,supported",
        "clef_input_tokens": 14,
        "clef_draft_sha256": hashlib.sha256(GOOD.encode()).hexdigest(),
    }
    assert expected.items() <= root["extra"]["metadata"].items()
    assert scores(server) == {"clef_released": 1, "clef_passed": 1, "clef_score": 0.99}
    assert {(item["run_id"], item["session_id"]) for item in server.feedback} == {
        (root["id"], server.project_id)
    }


def test_an_outage_is_marked_and_gets_no_score(server):
    judge = FakeJudge(script=[{"block.0": "contradicted"}, JudgeError("The judge is down.")])
    with server.tracing():
        drive(traced(gate_of(judge), BAD, GOOD))
    root = server.run("gate")
    assert root["error"] == "The judge is down."
    assert root["extra"]["metadata"]["clef_status"] == "error"
    assert scores(server) == {}


def test_a_structural_rejection_scores_zero(server):
    with server.tracing():
        drive(traced(gate_of(repair="off"), "It opened in 1932 [7]."))
    assert server.run("gate")["extra"]["metadata"]["clef_labels"] == "unknown_citation"
    assert scores(server) == {"clef_released": 0, "clef_passed": 0, "clef_score": 0}


def test_a_bare_check_is_scored(server):
    with server.tracing(), langsmith_trace("check", {}) as tracers:
        drive(check_flow(gate_of(), QUESTION, BAD, EVIDENCE, tracers=tracers))
    assert server.run("check")["extra"]["metadata"]["clef_passed"] is False
    assert scores(server) == {"clef_passed": 0, "clef_score": 0.01}


def test_an_observed_run_gets_its_verdict_after_it_was_served(server, tmp_path):
    gate = gate_of(release="observe", store=f"sqlite:///{tmp_path}/runs.db")
    with server.tracing():
        assert drive(traced(gate, BAD)).answer == BAD
    gate.flush()
    release = server.run("release")
    assert release["parent_run_id"] == server.run("gate")["id"]
    assert release["extra"]["metadata"]["clef_status"] == "observed"
    assert scores(server) == {"clef_passed": 0, "clef_score": 0.01}


def test_the_answer_does_not_wait_for_feedback(server):
    server.accept_feedback.clear()
    with server.tracing():
        assert drive(traced(gate_of(), GOOD)).answer == GOOD
    assert server._feedback == []
    server.accept_feedback.set()
    assert scores(server)["clef_released"] == 1


def test_adopting_reports_to_the_current_run(server):
    with server.tracing(), langsmith.trace("host"), langsmith_trace("gate", {}, adopt=True) as tracers:
        drive(run_flow(gate_of(), QUESTION, EVIDENCE, GOOD, tracers=tracers))
    host = server.run("host")
    assert [run["name"] for run in server.children(host)] == ["freeze", "structure", "judge", "release"]
    assert host["extra"]["metadata"]["clef_status"] == "released"


@pytest.mark.parametrize("method", ["create_run", "update_run", "create_feedback"])
def test_a_tracing_fault_changes_no_outcome(server, monkeypatch, caplog, method):
    def broken(*args, **kwargs):
        raise RuntimeError(BAD)

    monkeypatch.setattr(langsmith.Client, method, broken)
    gate = gate_of(repair="off")
    for draft, status in [(GOOD, "released"), (BAD, "abstained")]:
        with server.tracing(), langsmith_trace("gate", {}) as tracers:
            assert drive(run_flow(gate, QUESTION, EVIDENCE, draft, tracers=tracers)).status == status
    server.flush()
    assert "raised RuntimeError" in caplog.text
    assert "in 1899" not in caplog.text


def test_a_server_that_refuses_changes_no_outcome(server):
    server.status = 403
    with server.tracing():
        assert drive(traced(gate_of(), GOOD)).answer == GOOD
    assert server.runs == []


SCRIPT = """
import sys
from clef_judge.adapters import langsmith_trace
with langsmith_trace("gate", {}) as tracers:
    print(len(tracers), "langsmith.client" in sys.modules)
"""


@pytest.mark.parametrize(("switch", "printed"), [("false", "0 False"), ("true", "1 True")])
def test_langsmith_is_imported_only_when_switched_on(server, switch, printed):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("LANG")} | {
        "LANGSMITH_TRACING": switch,
        "LANGSMITH_ENDPOINT": server.url,
        "LANGSMITH_API_KEY": "not-a-key",
    }
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == printed, done.stderr
    assert ("gate" in json.dumps(server.runs)) == (switch == "true")
