import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clef_judge import Choice, ClefClient, ClefJudge, Gate, JudgeError, Noul, Score
from clef_judge.testing import Fault, SystemOneServer
from tests.bridge import GOOD, Writer, both_styles, run_sync

VALID = '{"answers":{"q":{"type":"noul","noul":0.9}},"usage":{"input_tokens":150}}'

FAULTS = {
    "half a body": Fault.half_json(),
    "an endless body": Fault.endless(),
    "html": Fault.reply(b"<html>Sign in</html>"),
    "deep nesting": Fault.reply(b"[" * 100_000),
    "success false": Fault.edit(lambda reply: reply.update(success=False)),
    "no answers": Fault.edit(lambda reply: reply["answers"].clear()),
    "a missing answer": Fault.edit(lambda reply: reply["answers"].pop("global.counterevidence")),
    "nan": Fault.edit(lambda reply: reply["answers"]["block.0"]["probabilities"].update(supported=math.nan)),
    "no usage": Fault.edit(lambda reply: reply.pop("usage")),
}


@both_styles
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_malformed_reply_is_an_error_with_no_retry_or_repair(server, run, fault):
    server.fail_next(fault)
    writer = Writer(GOOD)
    outcome = run(Gate(ClefJudge(url=server.url), release="unqualified"), draft=GOOD, writer=writer)
    assert (outcome.status, outcome.reason) == ("error", "malformed_verdict")
    assert (len(server.requests), writer.prompts) == (1, [])


def decide(server, body, question=None):
    server.fail_next(Fault.reply(body.encode()))
    return ClefClient(url=server.url).decide("x", {"q": question or Noul("?")}).answers["q"]


@pytest.mark.parametrize(
    "wrapping", ["%s", '{"result":%s,"success":true}', '{"result":{"state":"Completed","result":%s}}']
)
def test_envelopes_are_unwrapped(server, wrapping):
    assert decide(server, wrapping % VALID).noul == 0.9


@pytest.mark.parametrize(
    ("old", "new"),
    [('"q":', '"q":{"type":"noul","noul":0.1},"q":'), ('"noul":', '"noul":0.1,"noul":'), ("0.9", "1e999")],
)
def test_duplicate_keys_and_infinities_are_malformed(server, old, new):
    with pytest.raises(JudgeError, match="malformed"):
        decide(server, VALID.replace(old, new))


def test_rounding_over_many_options_is_allowed_but_an_empty_distribution_is_not(server):
    def answer(count, each):
        options = [f"o{n}" for n in range(count)]
        reply = {"type": "choice", "choice": "o0", "probabilities": dict.fromkeys(options, each)}
        body = json.dumps({"answers": {"q": reply}, "usage": {"input_tokens": 900}})
        return decide(server, body, Choice("?", dict.fromkeys(options)))

    assert answer(40, 0.02).choice == "o0"
    with pytest.raises(JudgeError, match="sum to 1"):
        answer(255, 0.0)


def test_a_score_off_its_scale_is_malformed(server):
    server.fail_next(Fault.edit(lambda reply: reply["answers"]["q"].update(score=2.5)))
    with pytest.raises(JudgeError, match="off its scale"):
        ClefClient(url=server.url).decide("x", {"q": Score("?", ["a", "b", "c"])})


def test_extra_fields_and_confidence_do_not_matter(server):
    def embellish(reply):
        reply["provider"] = reply["usage"]["cost"] = "x"
        reply["answers"]["block.0"].update(confidence=0, logits=[1])

    server.fail_next(Fault.edit(embellish))
    assert run_sync(Gate(ClefJudge(url=server.url), release="unqualified"), draft=GOOD).answer == GOOD


LABELS = {
    "block.0": ["supported", "contradicted", "insufficient_evidence", "conflicting_evidence"],
    "global.task_scope": ["pass", "fail", "declined"],
    "global.internal_consistency": ["pass", "fail"],
    "global.counterevidence": ["pass", "fail"],
}
PATHS = [("answers",), ("usage",), ("usage", "input_tokens"), ("answers", "extra")]
for name, labels in LABELS.items():
    PATHS += [("answers", name), *(("answers", name, key) for key in ("type", "choice", "probabilities"))]
    PATHS += [("answers", name, "probabilities", label) for label in [*labels, "extra"]]
DELETE = object()
values = (
    st.sampled_from(
        [
            DELETE,
            None,
            True,
            0,
            1,
            0.98,
            400,
            16_384,
            "",
            "0.99",
            "choice",
            "noul",
            "pass",
            "fail",
            "supported",
            [],
            {},
        ]
    )
    | st.floats()
)


def is_a_valid_pass(reply):
    """The design's rules, written apart from the code under test."""
    try:
        assert type(reply["usage"]["input_tokens"]) is int
        assert 50 < reply["usage"]["input_tokens"] < 16_384
        assert set(reply["answers"]) == set(LABELS)
        for name, labels in LABELS.items():
            answer = reply["answers"][name]
            odds = answer["probabilities"]
            assert (answer["type"], answer["choice"], set(odds)) == ("choice", labels[0], set(labels))
            assert all(type(p) in (int, float) and 0 <= p <= 1 for p in odds.values())
            assert abs(sum(odds.values()) - 1) <= 0.005 * len(labels) + 1e-9
            assert odds[labels[0]] == max(odds.values()) >= 0.5
    except (AssertionError, KeyError, TypeError):
        return False
    return True


def test_a_mutated_verdict_passes_only_if_it_is_still_valid():
    statuses = set()
    with SystemOneServer() as server:
        gate = Gate(ClefJudge(url=server.url), release="unqualified")

        @settings(max_examples=700)
        @given(st.sampled_from(PATHS), values)
        def mutate_and_run(path, value):
            sent = []

            def mutate(reply):
                sent.append(reply)
                for key in path[:-1]:
                    reply = reply[key]
                reply.pop(path[-1], None) if value is DELETE else reply.update({path[-1]: value})

            server.fail_next(Fault.edit(mutate))
            status = run_sync(gate, draft=GOOD).status
            statuses.add(status)
            assert (status == "released") == is_a_valid_pass(sent[0])

        mutate_and_run()
    assert statuses >= {"released", "error"}
