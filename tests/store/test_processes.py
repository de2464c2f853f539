"""Real processes on one store. What they spent is counted at the judge's server, not in the ledger."""

import json
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from clef_judge import ClefJudge, Gate
from clef_judge.store import Store
from clef_judge.testing import Fault, SystemOneServer
from tests.store.helpers import sql

WORKER = Path(__file__).with_name("worker.py")
PATIENCE = 240


@pytest.fixture
def start(url):
    """Starts workers, and lets them go at one moment, so that they also race to create the tables."""
    started = []

    def start(server, names, **options):
        workers = [
            subprocess.Popen(
                [sys.executable, WORKER, url, server.url, name, json.dumps(options)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for name in names
        ]
        started.extend(workers)
        assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * len(workers)
        for worker in workers:
            worker.stdin.write("go\n")
            worker.stdin.flush()
        return workers

    yield start
    for worker in started:
        with worker:
            worker.kill()


def finished_runs(*workers):
    lines = [line for worker in workers for line in worker.communicate(timeout=PATIENCE)[0].splitlines()]
    return dict(line.split() for line in lines)


def tokens_of_one_call(fault=None):
    """What a worker's call is billed; or, if it fails with unknown usage, what was reserved for it."""
    with SystemOneServer(faults=lambda request: fault) as server:
        gate = Gate(ClefJudge(url=server.url, retries=0), release="unqualified")
        return gate.run(
            question="worker 000", evidence=["It is blue."], draft="It is blue."
        ).usage.input_tokens


def recorded(url):
    with Store(url) as store:
        return {record.outcome.run_id: record.outcome.reason for record in store.latest(9999)}


def test_eight_processes_share_a_budget_and_one_is_killed_mid_call(url, start):
    billed, reserved = tokens_of_one_call(), tokens_of_one_call(Fault(delivery="reset"))
    assert 0 < billed < reserved
    options = {"tokens": 60 * billed + 9 * reserved, "runs": 40}
    mid_call = threading.Event()

    def hold_the_victims_third_call(request):
        if b"victim 002" in request.body:
            mid_call.set()
            return Fault(delay=PATIENCE)
        return None

    with SystemOneServer(latency=0.005, faults=hold_the_victims_third_call) as server:
        [victim] = start(server, ["victim"], **options)
        assert mid_call.wait(PATIENCE)
        racers = start(server, ["worker"] * 8, **options)
        victim.kill()
        before_the_kill, raced = finished_runs(victim), finished_runs(*racers)
        # Once restarted, a worker may use what the race left over, but not the victim's reservation.
        restarted = finished_runs(*start(server, ["worker"], **options))

    assert list(before_the_kill.values()) == ["passed", "passed"]
    assert [racer.returncode for racer in racers] == [0] * 8
    assert set(raced.values()) == {"passed", "budget_exhausted"}
    runs = before_the_kill | raced | restarted
    assert len(runs) == 2 + 9 * 40
    assert recorded(url) == runs

    answered = len(server.requests) - 1
    assert answered == Counter(runs.values())["passed"]
    spent = answered * billed + reserved
    assert options["tokens"] - reserved < spent <= options["tokens"]
    assert sql(url, "SELECT tokens FROM clef_budgets") == [(spent,)]


def test_eight_processes_create_a_store_and_share_its_rate_limit(url, start):
    with SystemOneServer() as server:
        workers = start(server, ["worker"] * 8, tokens=10**9, runs=5, per_minute=12, deadline=15)
        runs = finished_runs(*workers)
    assert Counter(runs.values()) == {"passed": 12, "rate_limited": 28}
    assert len(server.requests) == 12
    assert recorded(url) == runs
    assert sql(url, "SELECT tokens FROM clef_budgets") == [(12 * tokens_of_one_call(),)]


FORKING = """
import multiprocessing, sys
from tests.store.helpers import Store, ask, gate_on

context = multiprocessing.get_context("fork")
store = Store(sys.argv[1])
gate = gate_on(store)
step = context.Barrier(5, timeout=120)

def record(count):
    assert all(ask(gate).status == "released" for _ in range(count))

def child():
    record(10)
    step.wait()
    step.wait()
    record(10)

record(1)
children = [context.Process(target=child) for _ in range(4)]
for process in children:
    process.start()
record(10)
step.wait()
store.close()  # If the parent takes itself for SQLite's last user, this deletes the children's log.
step.wait()
for process in children:
    process.join()
sys.exit(max(abs(process.exitcode) for process in children))
"""


def test_a_store_opened_before_a_fork_serves_parent_and_children(url):
    subprocess.run([sys.executable, "-c", FORKING, url], cwd=WORKER.parents[2], check=True, timeout=PATIENCE)
    assert len(recorded(url)) == 1 + 10 + 4 * 20
