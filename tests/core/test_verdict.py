from dataclasses import replace

import pytest

from clef_judge import Gate, JudgeError
from clef_judge.adapters import Ruling
from clef_judge.testing import FakeJudge
from tests.bridge import ASKED, BAD, GOOD, Writer, run_sync


def test_a_verdict_names_each_check_with_its_text_and_offsets():
    draft = f"{GOOD} {BAD}"
    verdict = Gate(FakeJudge(reject={"1899": 0.2})).check(**ASKED, answer=draft)
    assert [check.id for check in verdict.checks] == [
        "block.0",
        "block.1",
        "global.task_scope",
        "global.internal_consistency",
        "global.counterevidence",
    ]
    [failed] = verdict.failures
    assert (failed.label, failed.text, draft[failed.start : failed.end]) == ("contradicted", BAD, BAD)
    assert (verdict.passed, verdict.score, failed.probability) == (False, 0.2, 0.2)


class Tampering(FakeJudge):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def assess(self, case, meter):
        return self.change((yield from super().assess(case, meter)))


def block_ruled(label, *probabilities, sources=()):
    labels = ("supported", "contradicted", "insufficient_evidence", "conflicting_evidence")
    ruling = Ruling(label, dict(zip(labels, probabilities, strict=False)), sources)
    return Tampering(lambda found: replace(found, rulings={**found.rulings, "block.0": ruling}))


@pytest.mark.parametrize(
    ("judge", "passed"),
    [
        (block_ruled("supported", 0.5, 0.3, 0.1, 0.1), True),
        (block_ruled("supported", 0.49, 0.31, 0.1, 0.1), False),
        (block_ruled("contradicted", 0.5, 0.5, 0, 0), False),
        (block_ruled("supported", 0.97, 0.01, 0.01, 0.0), True),
    ],
)
def test_the_passing_label_must_be_chosen_and_at_least_half(judge, passed):
    assert Gate(judge).check(**ASKED, answer=GOOD).passed is passed


@pytest.mark.parametrize(("threshold", "probability", "passed"), [(0.9, 0.8, False), (0.1, 0.45, False)])
def test_a_judges_threshold_can_only_raise_the_bar(threshold, probability, passed):
    judge = block_ruled("supported", probability, *[(1 - probability) / 3] * 3)
    judge.threshold = threshold
    assert Gate(judge).check(**ASKED, answer=GOOD).passed is passed


MALFORMED = {
    "another round": Tampering(lambda found: replace(found, binding="0" * 64)),
    "no answers": Tampering(lambda found: replace(found, rulings={})),
    "an extra answer": Tampering(lambda a: replace(a, rulings={**a.rulings, "x": a.rulings["block.0"]})),
    "nothing": Tampering(lambda found: None),
    "nan": block_ruled("supported", float("nan"), 0, 0, 0),
    "all zero": block_ruled("supported", 0, 0, 0, 0),
    "over one": block_ruled("supported", 0.9, 0.9, 0, 0),
    "negative": block_ruled("supported", 1.5, -0.5, 0, 0),
    "booleans": block_ruled("supported", True, False, False, False),
    "a missing label": block_ruled("supported", 1, 0, 0),
    "an unknown choice": block_ruled("fine", 1, 0, 0, 0),
    "not the most probable": block_ruled("supported", 0.1, 0.9, 0, 0),
    "an unknown passage": block_ruled("supported", 1, 0, 0, 0, sources=(5,)),
}


@pytest.mark.parametrize("judge", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_verdict_is_an_error_with_no_retry_or_repair(judge):
    gate, writer = Gate(judge, release="unqualified"), Writer(GOOD)
    outcome = run_sync(gate, draft=GOOD, writer=writer)
    assert (outcome.status, outcome.reason) == ("error", "malformed_verdict")
    assert (len(judge.cases), writer.prompts) == (1, [])
    with pytest.raises(JudgeError, match="malformed"):
        gate.check(**ASKED, answer=GOOD)


def test_a_pass_cannot_be_replayed_for_another_run():
    seen = []
    gate = Gate(Tampering(lambda found: seen.append(found) or seen[0]), release="unqualified")
    assert [run_sync(gate, draft=GOOD).status for _ in range(2)] == ["released", "error"]
