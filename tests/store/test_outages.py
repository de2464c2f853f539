"""A run that must be recorded and cannot be is an error, and the store recovers by itself."""

import traceback

import pytest

from clef_judge import Budget, StoreError
from clef_judge.store import Store
from tests.store.helpers import EVIDENCE, GOOD, QUESTION, ask, connect, gate_on, sql
from tests.store.relay import Relay


def assert_failed_closed(outcome):
    assert (outcome.status, outcome.reason, outcome.answer) == ("error", "store_failed", None)
    assert GOOD not in repr(outcome)


@pytest.mark.parametrize("state", ["down", "stalled"])
def test_a_server_goes_away_and_comes_back(postgres_url, state):
    with Relay(postgres_url) as relay, Store(relay.url, timeout=1) as store:
        gate = gate_on(store)
        before = ask(gate)
        relay.state = state
        assert_failed_closed(ask(gate))
        relay.state = "up"
        after = ask(gate)
        assert [record.outcome for record in store.latest()] == [after, before]


def test_a_server_restart_between_runs_costs_no_run(postgres_url):
    with Store(postgres_url + "&application_name=restarted") as store:
        ours = "pg_stat_activity WHERE application_name = 'restarted'"
        assert sql(postgres_url, f"SELECT pg_terminate_backend(pid, 60000) FROM {ours}") == [(True,)]
        assert ask(gate_on(store)).status == "released"


def test_a_locked_store_cannot_hang_a_run(store, url):
    with Store(url, timeout=0.5) as impatient, connect(url) as holder:
        holder.execute("BEGIN IMMEDIATE" if url.startswith("sqlite") else "BEGIN; LOCK TABLE clef_runs")
        assert_failed_closed(ask(gate_on(impatient)))
        holder.execute("ROLLBACK")
        assert ask(gate_on(impatient)).status == "released"
    assert store.count() == 1


def test_a_frozen_client_loses_its_locks(postgres_url):
    with Store(postgres_url, timeout=0.5) as frozen, Store(postgres_url) as other:
        outcomes = []

        def freeze_while_holding_a_lock(connection):
            connection.exec_driver_sql("LOCK TABLE clef_runs")
            outcomes.append(ask(gate_on(other)))

        with pytest.raises(StoreError):
            frozen._backend.write(freeze_while_holding_a_lock)
    assert outcomes[0].status == "released"


def test_a_sqlite_file_that_went_away_is_not_written_to_in_silence(sqlite_url, tmp_path):
    with Store(sqlite_url) as store:
        gate = gate_on(store)
        ask(gate)
        for path in tmp_path.iterdir():
            path.unlink()
        assert_failed_closed(ask(gate))
        assert not list(tmp_path.iterdir())

        with Store(sqlite_url) as new:
            outcome = ask(gate)
            assert [record.outcome for record in new.latest()] == [outcome]


async def test_no_judge_call_is_made_while_the_budget_cannot_be_read(store, url):
    gate = gate_on(store, budget=Budget(tokens=999))
    sql(url, "DROP TABLE clef_budgets")
    assert_failed_closed(await gate.arun(question=QUESTION, evidence=EVIDENCE, draft=GOOD))
    assert gate.judge.cases == []


def test_a_refused_row_is_not_quoted(store, url, caplog):
    sql(url, "DROP TABLE clef_runs")
    columns = "id, started_at, mode, status, reason, has_draft, passed, score".replace(",", " text,")
    # PostgreSQL's own message for this is "Failing row contains (...)".
    sql(url, f"CREATE TABLE clef_runs ({columns} text, record text CHECK (record = ''))")
    with (
        caplog.at_level("DEBUG"),
        caplog.at_level("INFO", "sqlalchemy.engine"),
        pytest.raises(StoreError, match=r"CHECK constraint|CheckViolation") as caught,
    ):
        ask(gate_on(store, on_error="raise"))
    said = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert "INSERT INTO clef_runs" in said
    assert not any(text in said for text in (QUESTION, "unopened", '{"format"'))
    assert caught.value.__context__ is None
