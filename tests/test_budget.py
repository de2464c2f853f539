"""Budgets and rate limits without a store. tests/store has the shared ones."""

import asyncio
import copy
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from clef_judge import Budget, ClefJudge, ConfigError, Gate, JudgeError, StoreError, _meter
from clef_judge._budget import Amount, MemoryLedger, RateLimit
from clef_judge._flow import Step, drive
from clef_judge._meter import Meter
from clef_judge.testing import FakeJudge, Fault, SystemOneServer

INPUTS = {"question": "What colour is it?", "evidence": ["It is blue."], "draft": "It is blue."}
CALL = Step(lambda: None)


def gate_with(budget=None, *, price=0.0, rate=None, judge=None, **options):
    judge = judge or FakeJudge(tokens=100)
    judge.usd_per_million_tokens, judge.rate_limit = price, rate
    return Gate(judge, release="unqualified", budget=budget, **options)


def reasons(gate, count):
    return [gate.run(**INPUTS).reason for _ in range(count)]


def per_minute(count):
    return RateLimit(uuid.uuid4().hex, count)


def spent(budget):
    return sum(amount.tokens for amount in budget.ledger._spent.values())


def meter_for(budget, **options):
    return Meter(time.monotonic() + 600, budget=budget, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tokens": 0},
        {"tokens": -1},
        {"tokens": True},
        {"tokens": "5"},
        {"usd": float("nan")},
        {"usd": float("inf")},
        {"tokens": 5, "usd": 0},
        {"tokens": 5, "per": "week"},
        {"tokens": 5, "per": 60},
        {"tokens": 5, "per": timedelta(0)},
        {"tokens": 5, "name": ""},
        {"tokens": 5, "name": None},
        {"tokens": 5, "name": "a\x00"},
    ],
    ids=str,
)
def test_a_bad_budget_is_refused(options):
    with pytest.raises(ConfigError):
        Budget(**options)


def test_a_huge_budget_works():
    assert reasons(gate_with(Budget(tokens=10**30, usd=1e300), price=1.0), 1) == ["passed"]


def test_a_budget_in_dollars_needs_a_price():
    with pytest.raises(ConfigError, match="usd_per_million_tokens"):
        gate_with(Budget(usd=1), price=None)


def test_exhaustion_is_an_error_and_sends_nothing():
    gate = gate_with(Budget(tokens=299))
    assert reasons(gate, 2) == ["passed", "passed"]
    outcome = gate.run(**INPUTS)
    assert (outcome.status, outcome.reason, outcome.answer) == ("error", "budget_exhausted", None)
    assert (outcome.usage.requests, len(gate.judge.cases)) == (0, 2)
    with pytest.raises(JudgeError, match="Budget 'default'"):
        gate.check(question="Colour?", answer="It is blue.", evidence=["It is blue."])


@pytest.mark.parametrize("cents", range(1, 30))
def test_dollars_buy_exactly_what_they_should(cents):
    gate = gate_with(Budget(usd=3 * 100 * cents / 1e8, tokens=10**6), price=cents / 100)
    assert reasons(gate, 4) == ["passed"] * 3 + ["budget_exhausted"]


def test_a_repair_that_cannot_be_paid_for_is_not_released():
    gate = gate_with(Budget(tokens=150), judge=FakeJudge(tokens=100, reject="red"))
    outcome = gate.run(**INPUTS | {"draft": "It is red."}, writer=lambda prompt: "It is blue.")
    assert (outcome.reason, outcome.answer) == ("budget_exhausted", None)


def test_gates_share_a_budget_by_its_object_and_its_copies():
    budget = Budget(tokens=200)
    gates = [gate_with(one) for one in (budget, copy.deepcopy(budget), budget, Budget(tokens=200))]
    assert [gate.run(**INPUTS).reason for gate in gates] == ["passed", "passed", "budget_exhausted", "passed"]


def test_threads_never_overspend():
    gate = gate_with(Budget(tokens=1050), judge=FakeJudge(tokens=100, latency=0.005))
    with ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(lambda _: gate.run(**INPUTS), range(48)))
    assert sum(outcome.status == "released" for outcome in outcomes) == len(gate.judge.cases) == 10


async def test_tasks_never_overspend():
    gate = gate_with(Budget(tokens=1050), judge=FakeJudge(tokens=100, latency=0.005))
    outcomes = await asyncio.gather(*(gate.arun(**INPUTS) for _ in range(48)))
    assert sum(outcome.status == "released" for outcome in outcomes) == len(gate.judge.cases) == 10


@pytest.mark.parametrize(
    ("per", "last_second", "resets"),
    [
        ("minute", "2027-01-04T10:00:59", True),
        ("hour", "2027-01-04T10:00:59", False),
        ("hour", "2027-01-04T10:59:59", True),
        ("day", "2027-01-04T10:59:59", False),
        ("day", "2027-01-04T23:59:59", True),
        ("month", "2027-02-27T23:59:59", False),
        ("month", "2027-02-28T23:59:59", True),
        (timedelta(minutes=15), "2027-01-04T10:14:59", True),
        (None, "2027-12-31T23:59:59", False),
    ],
)
def test_a_budget_resets_only_at_its_utc_boundary(per, last_second, resets, monkeypatch):
    now = datetime.fromisoformat(last_second).replace(tzinfo=UTC).timestamp()
    monkeypatch.setattr(_meter, "time", SimpleNamespace(time=lambda: now, monotonic=time.monotonic))
    gate = gate_with(Budget(tokens=100, per=per))
    assert reasons(gate, 2) == ["passed", "budget_exhausted"]
    now += 1
    assert reasons(gate, 1) == ["passed" if resets else "budget_exhausted"]


def test_account_names_never_change():
    """Stores hold them, so a new spelling would hand every user a fresh budget on upgrade."""
    periods = [None, "month", "day", timedelta(days=30, seconds=1)]
    assert [Budget(tokens=1, per=per, name="a").account(1_800_000_000) for per in periods] == [
        "a/total",
        "a/month/2027-01",
        "a/86400s/20833",
        "a/2592001s/694",
    ]


@pytest.mark.parametrize(("used", "charged"), [(30, 30), (0, 0), (130, 130), (None, 100), (-5, 100)])
def test_the_worst_case_is_reserved_and_then_settled(used, charged):
    budget = Budget(tokens=100)
    meter = meter_for(budget)
    assert drive(meter.spend(100, Step(lambda: spent(budget)), lambda _: used)) == 100
    assert spent(budget) == meter.usage.input_tokens == charged


def test_a_refund_goes_to_the_period_that_was_charged(monkeypatch):
    clock = SimpleNamespace(time=lambda: 59, monotonic=time.monotonic)
    monkeypatch.setattr(_meter, "time", clock)
    budget = Budget(tokens=100, per="minute")

    def another_run_spends_the_next_minute():
        clock.time = lambda: 60
        drive(meter_for(budget).spend(100, CALL, lambda _: 100))

    drive(meter_for(budget).spend(100, Step(another_run_spends_the_next_minute), lambda _: 1))
    assert not budget.ledger.charge(budget.account(60), Amount(1, 0), budget.limit)


async def test_a_call_cancelled_in_flight_stays_charged():
    budget = Budget(tokens=100)
    task = asyncio.create_task(gate_with(budget, judge=FakeJudge(tokens=100, latency=600)).arun(**INPUTS))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert spent(budget) == 100


def test_each_retry_reserves_for_itself():
    budget = Budget(tokens=10**6)
    with SystemOneServer() as server:
        gate = Gate(ClefJudge(url=server.url), release="unqualified", budget=budget)
        billed = gate.run(**INPUTS).usage.input_tokens
        server.fail_next(Fault(delivery="reset"))
        retried = gate.run(**INPUTS)
    assert (retried.status, retried.usage.requests) == ("released", 2)
    assert retried.usage.input_tokens > 2 * billed
    assert spent(budget) == billed + retried.usage.input_tokens


def test_a_lost_refund_keeps_the_result_but_a_lost_surcharge_does_not(caplog):
    class CannotAdjust(MemoryLedger):
        def adjust(self, key, change):
            raise StoreError("Down.")

    meter = meter_for(Budget(tokens=999), shared=CannotAdjust())
    assert drive(meter.spend(100, Step(lambda: "verdict"), lambda _: 30)) == "verdict"
    assert "70 unused tokens stay charged" in caplog.text
    with pytest.raises(StoreError):
        drive(meter.spend(100, CALL, lambda _: 130))


def test_a_rate_limit_is_shared_in_the_process_and_costs_no_budget():
    rate, budget = per_minute(2), Budget(tokens=999)
    first, second = (gate_with(budget, rate=rate, deadline=5) for _ in range(2))
    assert reasons(first, 1) + reasons(second, 2) == ["passed", "passed", "rate_limited"]
    assert (len(second.judge.cases), spent(budget)) == (1, 200)


def test_a_spent_budget_takes_no_request_slot():
    rate = per_minute(2)
    broke = gate_with(Budget(tokens=1), rate=rate, deadline=5)
    assert reasons(broke, 3) == ["budget_exhausted"] * 3
    assert reasons(gate_with(rate=rate, deadline=5), 2) == ["passed"] * 2


def test_a_request_waits_for_its_slot_holding_no_budget(monkeypatch):
    budget, events = Budget(tokens=999), []
    monkeypatch.setattr(_meter, "pause", lambda wait: Step(lambda: events.append(("wait", spent(budget)))))
    meter = meter_for(budget, rate_limit=per_minute(1))
    for _ in range(2):
        drive(meter.spend(100, Step(lambda: events.append(("send", spent(budget)))), lambda _: 100))
    assert events == [("send", 100), ("wait", 100), ("send", 200)]


def test_workers_ai_is_limited_to_300_a_minute_by_default(monkeypatch):
    with SystemOneServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        assert ClefJudge().rate_limit.per_minute == 300
        assert ClefJudge(url=server.url).rate_limit is None
