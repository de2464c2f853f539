"""The shared ledger keeps the same rules as the one in memory."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from clef_judge import Budget, _budget
from clef_judge._budget import Amount, MemoryLedger, RateLimit
from clef_judge.store import Store
from tests.store.helpers import ask, gate_on, sql


@pytest.fixture
def clock():
    return SimpleNamespace(now=1000.0)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def ledger(request, clock, monkeypatch):
    if request.param == "memory":
        monkeypatch.setattr(_budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
        yield MemoryLedger()
        return
    with Store(request.getfixturevalue(f"{request.param}_url")) as store:
        monkeypatch.setattr(store._backend, "now", lambda connection: clock.now)
        yield store.ledger


def test_a_charge_is_all_or_nothing_up_to_either_limit(ledger):
    limit = Amount(100, 50)
    assert not ledger.charge("a", Amount(101, 0), limit)
    assert not ledger.charge("a", Amount(0, 51), limit)
    assert ledger.charge("a", Amount(60, 10), limit)
    assert not ledger.charge("a", Amount(41, 0), limit)
    assert not ledger.charge("a", Amount(0, 41), limit)
    assert ledger.charge("a", Amount(40, 40), limit)
    assert ledger.charge("b", limit, limit)


def test_an_adjustment_goes_either_way(ledger):
    limit = Amount(2**40, 2**62)
    assert ledger.charge("a", limit, limit)
    ledger.adjust("a", Amount(-10, -10))
    assert ledger.charge("a", Amount(10, 10), limit)
    ledger.adjust("a", Amount(1, 0))
    assert not ledger.charge("a", Amount(0, 0), limit)


def test_no_minute_holds_more_requests_than_the_limit(ledger, clock):
    rate = RateLimit("account\x00", 2)
    assert ledger.book(rate, 0) == 0
    clock.now += 10
    assert ledger.book(rate, 0) == 0
    assert ledger.book(rate, 49) is None
    assert [ledger.book(rate, 999) for _ in range(3)] == [50, 60, 110]
    assert ledger.book(RateLimit("other", 2), 0) == 0
    clock.now += 170
    assert [ledger.book(rate, 0) for _ in range(3)] == [0, 0, None]


def test_clients_with_different_limits_count_each_others_requests(ledger):
    strict, generous = RateLimit("key", 1), RateLimit("key", 9)
    assert [ledger.book(rate, 999) for rate in (strict, strict, generous, strict)] == [0, 60, 0, 120]


def test_racing_threads_get_exactly_what_there_is(ledger):
    with ThreadPoolExecutor(12) as pool:
        charged = pool.map(lambda _: ledger.charge("a", Amount(10, 0), Amount(255, 0)), range(60))
        assert sum(charged) == 25
        booked = pool.map(lambda _: ledger.book(RateLimit("key", 1), 600), range(40))
        assert sorted(wait for wait in booked if wait is not None) == list(range(0, 601, 60))


def test_past_requests_are_cleared_out(store, url):
    rate = RateLimit("key", 2)
    assert [store.ledger.book(rate, 0) for _ in range(3)] == [0, 0, None]
    sql(url, "UPDATE clef_requests SET starts_at = starts_at - 60")
    assert store.ledger.book(rate, 0) == 0
    assert sql(url, "SELECT count(*) FROM clef_requests") == [(1,)]


def test_a_budget_outlives_restarts_and_pruning(url):
    def after_restart(**budget):
        with Store(url) as store:
            store.prune(before=datetime.now(UTC))
            return ask(gate_on(store, budget=Budget(**budget))).reason

    assert [after_restart(tokens=250) for _ in range(3)] == ["passed", "passed", "budget_exhausted"]
    assert after_restart(tokens=250, name="other") == "passed"
    assert [after_restart(tokens=300) for _ in range(2)] == ["passed", "budget_exhausted"]
