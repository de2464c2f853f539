import json
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta, timezone
from hashlib import sha256

import pytest

from clef_judge import Gate, InputError, JudgeError, Passage, StoreError
from clef_judge._flow import drive
from clef_judge._gate import run_flow
from clef_judge.store import Store, _store
from clef_judge.testing import FakeJudge
from tests.store.helpers import BAD, EVIDENCE, GOOD, a_record, ask, gate_on, renamed, sql

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


def test_a_run_comes_back_exactly_as_tracers_heard_it(store):
    class Listener:
        def stage(self, stage):
            return nullcontext()

        def finish(self, record):
            self.record = record

    listener = Listener()
    evidence = [Passage(EVIDENCE[0], "returns", "7"), "Shipping is free."]
    history, facts = [("user", "Hi"), ("assistant", "Hello")], ["tier: member"]
    gate = gate_on(store, repair="prune")
    draft = f"{GOOD} [1] {BAD}"
    outcome = drive(run_flow(gate, "Can I?", evidence, draft, None, history, facts, tracers=[listener]))

    stored = store.get(outcome.run_id)
    assert stored.outcome.citations
    assert [one.verdict.passed for one in stored.rounds] == [False, True]
    assert {"judge", "repair", "total"} <= stored.timings.keys()
    assert stored == renamed(listener.record, outcome.run_id, timings=stored.timings)


def test_the_stored_document_holds_the_hashes(store, url):
    record = store.get(ask(gate_on(store)).run_id)
    document = json.loads(sql(url, "SELECT record FROM clef_runs")[0][0])
    assert document["pack"]["passages"][0]["sha256"] == sha256(EVIDENCE[0].encode()).hexdigest()
    assert document["pack"]["evidence_sha256"] == record.pack.evidence_sha256
    assert document["pack"]["question_sha256"] == record.pack.question_sha256
    assert document["rounds"][0]["draft_sha256"] == sha256(GOOD.encode()).hexdigest()


@pytest.mark.parametrize(
    "text",
    ["nul \x00 \\u0000", "'); DROP TABLE clef_runs; -- %s :name", "返品 🙂 \u202e\r\n", "x " * 40_000],
    ids=["nul", "sql", "unicode", "long"],
)
def test_odd_text_is_kept(store, text):
    inputs = {"question": text, "evidence": [Passage(text, text[:20])], "history": [("user", text[:99])]}
    record = store.get(ask(gate_on(store), text, **inputs).run_id)
    assert record.pack.question == record.pack.passages[0].text == record.rounds[0].draft == text


def test_a_lone_surrogate_in_an_observed_answer_is_kept(store):
    gate = gate_on(store, release="observe")
    outcome = ask(gate, "Broken \ud83d text.")
    gate.flush()
    assert store.get(outcome.run_id).outcome.answer == "Broken \ud83d text."


def test_errors_are_recorded_with_what_the_run_had(store):
    refused = store.get(ask(gate_on(store), evidence="not a list").run_id)
    assert (refused.pack, refused.rounds, refused.outcome.reason) == (None, (), "invalid_input")

    down = Gate(FakeJudge(script=JudgeError("Down.")), release="unqualified", store=store)
    unjudged = store.get(ask(down).run_id)
    assert (unjudged.rounds[0].draft, unjudged.rounds[0].verdict, unjudged.error) == (GOOD, None, "Down.")


def test_threads_lose_no_record(store):
    gate = gate_on(store)
    with ThreadPoolExecutor(24) as pool:
        outcomes = list(pool.map(lambda _: ask(gate), range(120)))
    assert {outcome.status for outcome in outcomes} == {"released"}
    assert {record.outcome.run_id for record in store.latest(999)} == {o.run_id for o in outcomes}


def test_get_takes_an_unambiguous_prefix(store):
    for run_id in ("abc1" + "0" * 28, "abc2" + "0" * 28):
        store.save(renamed(a_record(), run_id))
    assert store.get("abc2").outcome.run_id == "abc2" + "0" * 28
    assert [store.get(other) for other in ("abd", "", "%", "abc_", "\x00")] == [None] * 5
    with pytest.raises(InputError, match="Several runs"):
        store.get("abc")


def test_latest_orders_and_filters(store):
    good, bad = a_record(), a_record(BAD)
    tokyo = timezone(timedelta(hours=9))
    store.save(renamed(good, "1", started_at=NOON.astimezone(tokyo)))
    store.save(renamed(good, "3", started_at=NOON + timedelta(hours=2), mode="shadow"))
    store.save(renamed(bad, "2", started_at=NOON + timedelta(hours=1)))

    def ids(*limit, **filters):
        return "".join(record.outcome.run_id for record in store.latest(*limit, **filters))

    assert (ids(), ids(2)) == ("321", "32")
    assert ids(since=(NOON + timedelta(hours=1)).astimezone(tokyo)) == "32"
    assert (ids(mode="shadow"), ids(status="abstained")) == ("3", "2")
    assert (ids(passed=True), ids(passed=False)) == ("31", "2")


def test_a_sample_is_seeded_nested_and_skips_runs_without_a_draft(store, monkeypatch):
    monkeypatch.setattr(_store, "_IDS_AT_ONCE", 7)
    monkeypatch.setattr(_store, "_RECORDS_AT_ONCE", 4)
    record = a_record()
    for number in range(30):
        store.save(renamed(record, f"{number:032x}"))
    ask(gate_on(store), evidence="not a list")
    ask(gate_on(store), None, evidence=[])

    def ids(size, seed):
        return [record.outcome.run_id for record in store.sample(size, seed=seed)]

    assert sorted(ids(99, 1)) == [f"{number:032x}" for number in range(30)]
    assert ids(10, 1) == ids(20, 1)[:10]
    assert set(ids(10, 1)) != set(ids(10, 2))


def test_every_run_is_as_likely_to_be_sampled_whatever_its_verdict():
    with Store("sqlite:///:memory:") as store:
        for number, record in enumerate([a_record()] * 8 + [a_record(BAD)] * 2):
            store.save(renamed(record, f"{number:032x}"))
        drawn = Counter(r.outcome.run_id for seed in range(500) for r in store.sample(2, seed=seed))
    assert len(drawn) == 10
    assert all(70 <= count <= 130 for count in drawn.values())  # 100 expected, with a deviation of 9.


def test_prune_deletes_only_older_runs(store, monkeypatch):
    monkeypatch.setattr(_store, "_RECORDS_AT_ONCE", 2)
    record = a_record()
    for hours in range(-5, 2):
        store.save(renamed(record, started_at=NOON + timedelta(hours=hours)))
    assert store.count(before=NOON) == store.prune(before=NOON) == 5
    assert [record.started_at for record in store.latest()] == [NOON + timedelta(hours=1), NOON]


def test_pruned_text_leaves_the_sqlite_files(sqlite_url, tmp_path):
    def on_disk():
        # In another process, since closing the file here would drop this one's locks on it.
        return subprocess.run(["grep", "-rq", "unopened", tmp_path], check=False).returncode == 0

    with Store(sqlite_url) as store:
        ask(gate_on(store))
        assert on_disk()
        store.prune(before=datetime.now(UTC))
        assert not on_disk()


@pytest.mark.parametrize("change", ["'{'", "'[]'", """replace(record, '"format":1', '"format":2')"""])
def test_an_unreadable_record_is_named(store, url, change):
    run_id = ask(gate_on(store)).run_id
    sql(url, f"UPDATE clef_runs SET record = {change}")
    with pytest.raises(StoreError, match=f"{run_id} is damaged, or a later release"):
        store.get(run_id)
