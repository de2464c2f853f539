import socket
import time
from email.utils import formatdate

import pytest

from clef_judge import Budget, ClefClient, ClefJudge, Gate, JudgeError, Noul
from clef_judge.testing import Fault, SystemOneServer
from tests.bridge import GOOD, both_styles, run_sync


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, which are recorded instead of slept."""
    from clef_judge._flow import pause

    asked = []
    monkeypatch.setattr("clef_judge.clef._retries.pause", lambda seconds: asked.append(seconds) or pause(0))
    return asked


def gate_at(server, deadline=60, budget=None, **options):
    return Gate(ClefJudge(url=server.url, **options), release="unqualified", deadline=deadline, budget=budget)


@both_styles
@pytest.mark.parametrize(
    "fault",
    [
        Fault.rate_limit(),
        Fault.error(408, 3007),
        Fault.error(529, 5012),
        Fault.reply(b"<html>", 502),
        Fault.reset(),
    ],
)
def test_a_transient_failure_is_retried_with_the_same_request(server, waits, run, fault):
    server.fail_next(fault, fault)
    outcome = run(gate_at(server), draft=GOOD)
    assert (outcome.answer, outcome.repaired, outcome.usage.requests) == (GOOD, False, 3)
    assert len({request.body for request in server.requests}) == 1
    assert len(set(waits)) == 2, "each wait has its own jitter"


def test_retries_are_bounded(server, waits):
    server.fail_next(*[Fault.error(500)] * 9)
    assert run_sync(gate_at(server), draft=GOOD).reason == "judge_unavailable"
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Fault.error(401, 10000), "authentication"),
        (Fault.reply(b'{"detail":"no key"}', 403), "authentication"),
        (Fault.error(429, 3036), "quota_exhausted"),
        (Fault.error(422, 5012), "request_refused"),
        (Fault.error(410, 5028), "request_refused"),
        (Fault.reply(b"", 501), "request_refused"),
        (Fault.reply(b"", 307, {"location": "/v1/systemone"}), "request_refused"),
        (Fault.error(413, 5021), "too_large"),
        (Fault.reply(b'{"detail":{"error_type":"max_tokens_exceeded"}}', 400), "too_large"),
    ],
)
def test_a_lasting_failure_is_not_retried(server, fault, reason):
    server.fail_next(fault)
    assert run_sync(gate_at(server), draft=GOOD).reason == reason
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("fault", "least"),
    [
        (lambda: Fault.rate_limit(7), 7),
        (lambda: Fault.reply(b"", 503, {"retry-after-ms": "2500"}), 2.5),
        (lambda: Fault.reply(b"", 429, {"retry-after": formatdate(time.time() + 40, usegmt=True)}), 20),
        (lambda: Fault.error(429, 3021), 10),
    ],
)
def test_retry_after_is_honoured(server, waits, fault, least):
    server.fail_next(fault())
    assert run_sync(gate_at(server), draft=GOOD).answer == GOOD
    assert waits[0] >= least


def test_a_wait_past_the_deadline_is_not_begun(server, waits):
    server.fail_next(Fault.rate_limit(120))
    assert (run_sync(gate_at(server), draft=GOOD).reason, waits) == ("rate_limited", [])


@both_styles
@pytest.mark.parametrize("fault", [Fault.stall(), Fault.drip()], ids=["stall", "drip"])
def test_timeout_and_deadline_bound_a_whole_attempt(server, run, fault):
    server.fail_next(fault, fault)
    assert run(gate_at(server, timeout=0.2, retries=0), draft=GOOD).reason == "judge_unavailable"
    assert run(gate_at(server, deadline=0.2), draft=GOOD).reason == "deadline"


async def test_the_clients_own_deadline_raises_a_judge_error(server):
    server.fail_next(Fault.stall())
    with pytest.raises(JudgeError, match="deadline"):
        await ClefClient(url=server.url).adecide("x", {"q": Noul("?")}, deadline=0.1)


def test_a_closed_port_says_so_and_costs_nothing(waits):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}/v1/systemone"
        with pytest.raises(JudgeError, match="Cannot connect"):
            ClefClient(url=url).decide("x", {"q": Noul("?")})
        assert run_sync(Gate(ClefJudge(url=url), release="unqualified"), draft=GOOD).usage.input_tokens == 0


def test_a_refusal_is_free_and_unknown_usage_stays_charged(server, waits):
    clean = run_sync(gate_at(server), draft=GOOD).usage.input_tokens
    server.fail_next(Fault.rate_limit())
    assert run_sync(gate_at(server), draft=GOOD).usage.input_tokens == clean
    server.fail_next(Fault.reset())
    charged = run_sync(gate_at(server), draft=GOOD).usage.input_tokens
    assert charged > clean + len(server.requests[0].body) / 2


def test_a_budget_too_small_for_the_worst_case_sends_nothing(server):
    assert run_sync(gate_at(server, budget=Budget(tokens=100)), draft=GOOD).reason == "budget_exhausted"
    assert not server.requests


def test_the_loopback_server_checks_tokens_and_limits_requests():
    with SystemOneServer(token="right", requests_per_minute=1) as server:
        gates = [gate_at(server, api_token=token, retries=0) for token in ("wrong", "right", "right")]
        assert [run_sync(gate, draft=GOOD).reason for gate in gates] == [
            "authentication",
            "passed",
            "rate_limited",
        ]
