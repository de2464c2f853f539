"""What the store's tests share."""

import os
import sqlite3
from contextlib import closing
from dataclasses import replace

import psycopg

from clef_judge import Gate
from clef_judge.store import Store
from clef_judge.testing import FakeJudge

QUESTION = "Can I return it?"
EVIDENCE = ["Members may return unopened items within 30 days."]
GOOD = "Members may return unopened items."
BAD = "Anyone may return anything."


def ask(gate, draft=GOOD, **inputs):
    return gate.run(**{"question": QUESTION, "evidence": EVIDENCE, "draft": draft} | inputs)


def gate_on(store, **options):
    return Gate(FakeJudge(reject="Anyone", tokens=100), **{"release": "unqualified"} | options, store=store)


def a_record(draft=GOOD):
    with Store("sqlite:///:memory:") as scratch:
        return scratch.get(ask(gate_on(scratch), draft).run_id)


def renamed(record, run_id=None, **changes):
    return replace(record, outcome=replace(record.outcome, run_id=run_id or os.urandom(16).hex()), **changes)


def connect(url):
    """A connection that shares no code with the store."""
    if url.startswith("sqlite"):
        return closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None))
    return closing(psycopg.connect(url, autocommit=True))


def sql(url, statement):
    with connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
