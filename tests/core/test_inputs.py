import itertools

import pytest

from clef_judge import Gate, InputError
from clef_judge.testing import FakeJudge
from tests.bridge import ASKED, GOOD, run_sync

BAD_INPUTS = {
    "question of None": ({"question": None}, "invalid_input"),
    "evidence as one string": ({"evidence": "The bridge opened."}, "invalid_input"),
    "evidence of None": ({"evidence": None}, "invalid_input"),
    "passage of bytes": ({"evidence": [b"x"]}, "invalid_input"),
    "passage without text": ({"evidence": [{"id": 1}]}, "invalid_input"),
    "history as strings": ({"history": ["hi"]}, "invalid_input"),
    "unknown role": ({"history": [("narrator", "hi")]}, "invalid_input"),
    "facts as a number": ({"facts": 5}, "invalid_input"),
    "draft of bytes": ({"draft": b"x"}, "invalid_input"),
    "huge question": ({"question": "x" * 100_001}, "too_large"),
    "huge draft": ({"draft": "x" * 100_001}, "too_large"),
    "huge facts": ({"facts": "x" * 50_001}, "too_large"),
    "huge evidence": ({"evidence": ["x" * 1_000_001] * 2}, "too_large"),
    "endless evidence": ({"evidence": itertools.repeat("x")}, "too_large"),
}


@pytest.mark.parametrize(("given", "reason"), BAD_INPUTS.values(), ids=BAD_INPUTS)
def test_bad_input_is_an_error_from_run_and_raises_from_check(given, reason):
    gate, arguments = Gate(FakeJudge(), release="unqualified"), ASKED | {"draft": GOOD} | given
    outcome = gate.run(**arguments)
    assert (outcome.status, outcome.reason, outcome.answer) == ("error", reason, None)
    with pytest.raises(InputError):
        gate.check(answer=arguments.pop("draft"), **arguments)
    assert gate.judge.cases == []


def test_a_run_needs_a_draft_or_a_writer():
    assert run_sync(Gate(FakeJudge(), release="unqualified")).reason == "invalid_input"


def test_history_keeps_the_latest_turns_of_user_and_assistant():
    judge = FakeJudge()
    history = [{"role": "system", "content": "secret"}, *(("user", f"turn {n}") for n in range(50))]
    Gate(judge).check(**ASKED, answer=GOOD, history=history)
    assert [turn.content for turn in judge.cases[0].pack.history] == [f"turn {n}" for n in range(30, 50)]


def test_a_lone_surrogate_in_the_evidence_is_replaced():
    judge = FakeJudge()
    assert Gate(judge).check(question="?", evidence=["a\ud800b"], answer=GOOD).passed
    assert judge.cases[0].pack.passages[0].text == "a?b"
