"""What must hold for any bytes. The fuzzer searches for exceptions; tests/test_fuzz.py replays its finds."""

import math
from contextlib import suppress

from clef_judge import Choice, Gate, JudgeError, Noul, Passage, Score
from clef_judge.clef._failures import refusal
from clef_judge.clef._reply import parse_json, read_decision
from clef_judge.testing import FakeJudge

EVIDENCE = [Passage("one two three four five", id="faq"), Passage("Two.")]
QUESTIONS = {"c": Choice("?", {"a": None, "b": None}), "n": Noul("?"), "s": Score("?", ["low", "high"])}


def blocks(data):
    """Each visible character of a draft is in exactly one block, and a failed block is never released."""
    draft, judge = data.decode("utf-8", "ignore"), FakeJudge(reject=["X"])
    gate = Gate(judge, release="unqualified", repair="prune", on_error="raise")
    outcome = gate.run(question="?", evidence=EVIDENCE, draft=draft)
    for case in judge.cases:
        assert all(case.draft[block.start : block.end] == block.text for block in case.blocks)
        assert "".join("".join(block.text for block in case.blocks).split()) == "".join(case.draft.split())
    if outcome.answer is not None:
        assert outcome.answer == judge.cases[-1].draft
        assert "X" not in outcome.answer


def replies(data):
    """A reply is refused with a `JudgeError`, or is a set of valid answers."""
    refusal(429, {"retry-after": data[:40].decode("latin-1")}, data)
    with suppress(JudgeError):
        decision = read_decision(parse_json(data), QUESTIONS)
        choice = decision.choices["c"]
        assert choice.probabilities[choice.choice] == max(choice.probabilities.values())
        assert math.isclose(sum(choice.probabilities.values()), 1, abs_tol=0.0101)
        assert 0 <= decision.nouls["n"].noul <= 1
        assert 0 <= decision.scores["s"].score <= 1


SEEDS = {
    "blocks": [
        b'# Head\nIt opened [1]. X said "one two three four five" [faq].\n\nSteps:\n1. X\n2. b [1, 2]\n> q',
        "| a | b |\n|---|---|\n| X | 2 |\n| 3 | 4 |\n\n```py\na[0]\n```\n**B**\n桥。【1】X。".encode(),
    ],
    "replies": [
        b'{"result":{"answers":{"c":{"type":"choice","choice":"a","probabilities":{"a":0.9,"b":0.1},'
        b'"confidence":1},"n":{"type":"noul","noul":0.5},"s":{"type":"score","score":0.2,"probabilities":'
        b'{"0":0.8,"1":0.2}}},"usage":{"input_tokens":9}},"success":true}',
        b'{"errors":[{"code":3021}]}',
        b"Mon, 04 Jan 2027 10:00:00 GMT",
    ],
}
