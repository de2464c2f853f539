"""The release modes beyond `"unqualified"`: shadow, observe, and a policy."""

import json
import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from clef_judge import Budget, ConfigError, Gate, JudgeError, Policy, _observing, _policy
from clef_judge.store import Store
from clef_judge.testing import FakeJudge

INPUTS = {"question": "What colour is it?", "evidence": ["It is blue."]}
GOOD, BAD = "It is blue.", "It is red."
PATIENCE = 120


@pytest.fixture
def store(tmp_path):
    with Store(f"sqlite:///{tmp_path / 'runs.db'}") as opened:
        yield opened


@pytest.fixture
def break_store(tmp_path):
    def drop_its_table():
        with closing(sqlite3.connect(tmp_path / "runs.db")) as connection:
            connection.execute("DROP TABLE clef_runs")

    return drop_its_table


@pytest.fixture(params=["run", "arun"])
def run(request):
    async def call(gate, draft=GOOD, **inputs):
        outcome = getattr(gate, request.param)(**INPUTS | inputs, draft=draft)
        return await outcome if request.param == "arun" else outcome

    return call


def judge():
    return FakeJudge(reject="red", tokens=100)


def held_judge():
    """A judge that gives no verdict until the event is set."""
    go = threading.Event()

    def hold(case):
        assert go.wait(PATIENCE)
        return {}

    return FakeJudge(script=hold), go


def assert_shows_no_draft(outcome):
    assert outcome.answer is None
    assert "It is" not in repr(outcome) + json.dumps(outcome.to_dict())


@pytest.mark.parametrize("mode", ["shadow", "observe"])
def test_a_recording_mode_needs_a_store(mode):
    with pytest.raises(ConfigError, match="store="):
        Gate(judge(), release=mode)


class TestShadow:
    @pytest.mark.parametrize(
        ("draft", "ending"), [(GOOD, ("withheld", "shadow")), (BAD, ("abstained", "rejected"))]
    )
    async def test_nothing_is_released_and_everything_is_kept(self, run, store, draft, ending):
        heard = []
        outcome = await run(Gate(judge(), release="shadow", store=store, on_outcome=heard.append), draft)
        assert (outcome.status, outcome.reason) == ending
        assert_shows_no_draft(outcome)
        record = store.get(outcome.run_id)
        assert [record.outcome] == heard == [outcome]
        assert [(one.draft, one.verdict.passed) for one in record.rounds] == [(draft, draft == GOOD)]

    async def test_a_repair_is_made_and_kept_but_withheld(self, run, store):
        outcome = await run(Gate(judge(), release="shadow", store=store), BAD, writer=lambda prompt: GOOD)
        assert (outcome.status, outcome.repaired) == ("withheld", True)
        assert_shows_no_draft(outcome)
        assert [one.draft for one in store.get(outcome.run_id).rounds] == [BAD, GOOD]

    @pytest.mark.parametrize("mode", ["shadow", "unqualified"])
    async def test_a_run_that_cannot_be_recorded_is_an_error(self, run, store, break_store, mode):
        heard = []
        gate = Gate(judge(), release=mode, store=store, on_outcome=heard.append)
        break_store()
        outcome = await run(gate)
        assert (outcome.status, outcome.reason, heard) == ("error", "store_failed", [outcome])
        assert_shows_no_draft(outcome)


class TestObserve:
    @pytest.mark.parametrize("draft", [GOOD, BAD, "", " It is red [9].\r\n\n"])
    async def test_the_answer_is_served_untouched_and_its_verdict_recorded(self, run, store, draft):
        heard, prompts = [], []
        gate = Gate(judge(), release="observe", store=store, on_outcome=heard.append)
        outcome = await run(gate, draft, writer=prompts.append)
        assert (outcome.status, outcome.answer, outcome.text) == ("observed", draft, draft)
        assert not outcome.qualified
        assert gate.flush(PATIENCE)
        record = store.get(outcome.run_id)
        assert [(one.draft, one.verdict.passed) for one in record.rounds] == [(draft, draft == GOOD)]
        assert (record.repair, prompts, heard) == ("off", [], [outcome])

    async def test_the_writer_gives_the_draft_if_there_is_none(self, run, store):
        gate = Gate(judge(), release="observe", store=store)
        outcome = await run(gate, None, writer=lambda prompt: BAD)
        assert gate.flush(PATIENCE)
        assert (outcome.answer, store.get(outcome.run_id).usage.input_tokens) == (BAD, 100)

    async def test_no_caller_waits_for_the_judge(self, run, store):
        slow, go = held_judge()
        gate, evidence = Gate(slow, release="observe", store=store), ["It is blue."]
        outcome = await run(gate, evidence=evidence)
        evidence[0] = "Changed afterwards."
        assert (outcome.answer, gate.flush(0.01), store.count()) == (GOOD, False, 0)
        go.set()
        assert gate.flush(PATIENCE)
        record = store.get(outcome.run_id)
        assert (record.rounds[0].verdict.passed, record.pack.passages[0].text) == (True, "It is blue.")

    @pytest.mark.parametrize(
        ("script", "budget", "inputs", "error"),
        [
            (JudgeError("Down."), None, {}, "Down."),
            (RuntimeError(BAD), None, {}, "failed with RuntimeError"),
            ({}, Budget(tokens=1), {}, "cannot cover"),
            ({}, None, {"evidence": "not a list"}, "must be a list"),
            ({}, None, {"draft": "x" * 100_001}, "the limit is"),
        ],
        ids=["judge down", "judge crashes", "no budget", "bad evidence", "long draft"],
    )
    async def test_a_failure_is_recorded_and_the_answer_served(
        self, run, store, script, budget, inputs, error
    ):
        failing = FakeJudge(script=script, tokens=100)
        gate = Gate(failing, release="observe", store=store, budget=budget, on_error="raise")
        outcome = await run(gate, **inputs)
        assert (outcome.status, outcome.answer) == ("observed", inputs.get("draft", GOOD))
        assert gate.flush(PATIENCE)
        assert error in store.get(outcome.run_id).error

    async def test_a_failed_store_is_logged_and_the_answer_served(self, run, store, break_store, caplog):
        gate = Gate(judge(), release="observe", store=store, on_error="raise")
        break_store()
        outcome = await run(gate)
        assert gate.flush(PATIENCE)
        assert outcome.answer == GOOD
        assert f"{outcome.run_id} was not recorded" in caplog.text
        assert GOOD not in caplog.text

    def test_a_full_queue_drops_runs_counts_them_and_recovers(self, store, caplog):
        slow, go = held_judge()
        gate = Gate(slow, release="observe", store=store, queue_size=12)
        assert {gate.run(**INPUTS, draft=GOOD).answer for _ in range(20)} == {GOOD}
        assert gate.dropped == 8
        assert "8 runs dropped" in caplog.text
        go.set()
        assert gate.flush(PATIENCE)
        gate.run(**INPUTS, draft=GOOD)
        assert gate.flush(PATIENCE)
        assert (store.count(), gate.dropped) == (13, 8)

    def test_a_run_that_gets_no_thread_is_dropped_not_left_waiting(self, store, monkeypatch):
        def refuse(thread):
            raise RuntimeError("can't start new thread")

        gate = Gate(judge(), release="observe", store=store)
        monkeypatch.setattr(threading.Thread, "start", refuse)
        assert gate.run(**INPUTS, draft=GOOD).answer == GOOD
        assert (gate.flush(0), gate.dropped) == (True, 1)

    def test_the_queue_outlives_a_job_that_exits(self, store):
        gate = Gate(FakeJudge(script=[lambda case: sys.exit()] * 9), release="observe", store=store)
        for _ in range(10):
            gate.run(**INPUTS, draft=GOOD)
        assert gate.flush(PATIENCE)
        assert store.count() == 1

    def test_sample_rate_judges_that_share_and_serves_all(self, store, monkeypatch):
        monkeypatch.setattr(_observing, "random", random.Random(1))
        gate = Gate(judge(), release="observe", store=store, sample_rate=0.25)
        assert {gate.run(**INPUTS, draft=GOOD).answer for _ in range(400)} == {GOOD}
        assert gate.flush(PATIENCE)
        assert 75 <= store.count() == len(gate.judge.cases) <= 125
        assert gate.dropped == 0

    @pytest.mark.parametrize(
        "options",
        [
            {"sample_rate": 0},
            {"sample_rate": 2},
            {"queue_size": 0},
            {"sample_rate": 0.5, "release": "shadow"},
        ],
    )
    def test_bad_options_are_refused(self, store, options):
        with pytest.raises(ConfigError, match=next(iter(options))):
            Gate(judge(), **{"release": "observe"} | options, store=store)

    @pytest.mark.parametrize(
        ("ending", "runs"),
        [("", 10), ("child = multiprocessing.get_context('fork').Process(target=serve); child.start()", 20)],
        ids=["alone", "with a forked worker"],
    )
    def test_each_process_records_its_own_runs_before_it_exits(self, store, tmp_path, ending, runs):
        program = f"""
import multiprocessing
from clef_judge import Gate
from clef_judge.testing import FakeJudge
gate = Gate(FakeJudge(latency=0.3), release="observe", store="sqlite:///runs.db")
def serve():
    for _ in range(10):
        gate.run(**{INPUTS!r}, draft={GOOD!r})
serve()
{ending}
"""
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=PATIENCE, check=True)
        assert (store.count(), result.stderr) == (runs, b"")


def policy(**fields):
    defaults = {
        "threshold": 0.9,
        "max_risk": 0.05,
        "confidence": 0.95,
        "fingerprint": dict(Gate(FakeJudge()).fingerprint),
        "data_sha256": "0" * 64,
        "created_at": datetime.now(UTC),
    }
    return Policy(**defaults | fields)


class TestPolicy:
    @pytest.mark.parametrize(("score", "released"), [(0.95, True), (0.9, True), (0.89, False), (0.2, False)])
    @pytest.mark.parametrize("check", ["block.0", "global.counterevidence"])
    async def test_only_a_score_at_the_threshold_is_released(self, run, check, score, released):
        gate = Gate(FakeJudge(script={check: score}), release=policy())
        outcome = await run(gate)
        expected = ("released", GOOD, True) if released else ("abstained", None, False)
        assert (outcome.status, outcome.answer, outcome.qualified) == expected
        assert gate.check(**INPUTS, answer=GOOD).passed is released

    async def test_an_unqualified_release_says_so(self, run):
        outcome = await run(Gate(judge(), release="unqualified"))
        assert (outcome.status, outcome.qualified) == ("released", False)

    @pytest.mark.parametrize("as_given", [str, lambda path: path], ids=["str", "Path"])
    async def test_it_is_read_from_a_file(self, run, tmp_path, as_given):
        policy().save(tmp_path / "policy.json")
        gate = Gate(FakeJudge(script=[{}, {"block.0": 0.8}]), release=as_given(tmp_path / "policy.json"))
        assert [(await run(gate)).qualified for _ in range(2)] == [True, False]

    @pytest.mark.parametrize(
        ("change", "named"),
        [
            ({"threshold": 0.3}, "threshold"),
            ({"threshold": float("nan")}, "threshold"),
            ({"format": 2}, "format"),
            ({"fingerprint": {}}, "qualified with"),
            ({"expires_at": "2999-01-01T00:00:00"}, "expires_at"),
            ({"expires": "2020-01-01T00:00:00Z"}, "expires"),
        ],
    )
    def test_a_bad_field_is_named(self, tmp_path, change, named):
        (tmp_path / "policy.json").write_text(json.dumps(policy().model_dump(mode="json") | change))
        with pytest.raises(ConfigError, match=named):
            Gate(judge(), release=tmp_path / "policy.json")

    @pytest.mark.parametrize("content", [None, b"", b"[]", b"\xff\x00\x01"])
    def test_a_file_that_is_no_policy_is_refused(self, tmp_path, content):
        if content is not None:
            (tmp_path / "policy.json").write_bytes(content)
        with pytest.raises(ConfigError, match=r"policy\.json"):
            Gate(judge(), release=tmp_path / "policy.json")

    @pytest.mark.parametrize("option", [{"pipeline_version": "2"}, {"require_citations": True}], ids=str)
    def test_another_setting_is_refused_by_name(self, option):
        with pytest.raises(ConfigError, match=next(iter(option))):
            Gate(judge(), release=policy(), **option)

    def test_another_judge_is_refused_by_name(self, monkeypatch):
        qualified, stricter = policy(), judge()
        with pytest.raises(ConfigError, match="judge='FakeJudge'"):
            Gate(type("OtherJudge", (FakeJudge,), {})(), release=qualified)
        stricter.threshold = 0.7
        with pytest.raises(ConfigError, match=r"judge\.threshold"):
            Gate(stricter, release=qualified)
        monkeypatch.setattr(FakeJudge, "identity", {"model": "other"})
        with pytest.raises(ConfigError, match=r"judge\.model"):
            Gate(judge(), release=qualified)

    async def test_operational_settings_keep_it_valid(self, run, store):
        options = {"budget": Budget(tokens=999), "deadline": 99, "store": store, "repair": "off"}
        outcome = await run(Gate(judge(), release=policy(covers_repair="rewrite"), **options))
        assert outcome.qualified
        assert store.get(outcome.run_id).mode == "policy"

    @pytest.mark.parametrize("repair", ["rewrite", "prune"])
    async def test_only_a_covered_repair_is_made(self, run, repair):
        inputs = {"draft": f"{GOOD} {BAD}", "writer": lambda prompt: GOOD}
        uncovered = await run(Gate(judge(), release=policy(), repair=repair), **inputs)
        assert (uncovered.status, uncovered.repaired) == ("abstained", False)
        covered = await run(Gate(judge(), release=policy(covers_repair=repair), repair=repair), **inputs)
        assert (covered.answer.strip(), covered.repaired, covered.qualified) == (GOOD, True, True)

    def test_another_kind_of_repair_is_refused(self):
        with pytest.raises(ConfigError, match="repair='prune'"):
            Gate(judge(), release=policy(covers_repair="prune"))

    async def test_a_repaired_draft_must_reach_the_threshold_too(self, run):
        scores = FakeJudge(script=[{"block.0": 0.1}, {"block.0": 0.8}])
        outcome = await run(Gate(scores, release=policy(covers_repair="rewrite")), writer=lambda prompt: GOOD)
        assert (outcome.status, outcome.repaired) == ("abstained", True)

    async def test_a_draft_that_shadow_runs_would_not_have_repaired_is_not_repaired(self, run):
        gate = Gate(FakeJudge(script=[{"block.0": 0.8}]), release=policy(covers_repair="rewrite"))
        outcome = await run(gate, writer=lambda prompt: GOOD)
        assert (outcome.status, outcome.repaired) == ("abstained", False)

    def test_an_expired_policy_is_refused(self):
        with pytest.raises(ConfigError, match="expired"):
            Gate(judge(), release=policy(expires_at=datetime.now(UTC) - timedelta(seconds=1)))

    async def test_one_that_expires_while_running_warns_and_then_withholds(self, run, monkeypatch, caplog):
        class Clock:
            ahead = timedelta()

            def now(self, zone):
                return datetime.now(zone) + self.ahead

        monkeypatch.setattr(_policy, "datetime", clock := Clock())
        gate = Gate(judge(), release=policy(expires_at=datetime.now(UTC) + timedelta(days=30)))
        assert (await run(gate)).qualified
        assert not caplog.records

        clock.ahead = timedelta(days=25)
        assert [(await run(gate)).qualified for _ in range(3)] == [True] * 3
        assert caplog.text.count("clef-judge qualify") == 1

        clock.ahead = timedelta(days=31)
        outcome = await run(gate)
        assert (outcome.status, outcome.reason, outcome.qualified) == ("withheld", "policy_expired", False)
        assert_shows_no_draft(outcome)
        assert (await run(gate, BAD)).status == "abstained"
