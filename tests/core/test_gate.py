import asyncio
import copy
import json
import logging
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clef_judge import CitedAnswer, CitedBlock, ConfigError, Gate, JudgeError, Passage, Reason
from clef_judge.adapters import drive, run_flow
from clef_judge.testing import FakeJudge
from tests.bridge import ASKED, BAD, EVIDENCE, GOOD, QUESTION, Writer, both_styles, run_sync


def gate_of(judge=None, **options):
    return Gate(judge or FakeJudge(reject=["1899"]), **{"release": "unqualified"} | options)


@both_styles
def test_a_passing_draft_is_released_byte_for_byte(run):
    gate, draft = gate_of(), "  It opened\u00a0in 1932 [1].\r\n\r\n"
    outcome = run(gate, draft=draft)
    assert (outcome.status, outcome.reason) == ("released", "passed")
    assert outcome.answer == outcome.text == draft
    assert (outcome.repaired, outcome.qualified, outcome.usage.requests) == (False, False, 1)


@both_styles
def test_a_rewrite_is_told_what_failed_and_is_judged_again(run):
    gate, writer = gate_of(), Writer(GOOD)
    outcome = run(gate, draft=f"It is a bridge [1]. {BAD}", writer=writer)
    assert (outcome.answer, outcome.repaired) == (GOOD, True)
    [prompt] = writer.prompts
    assert f'block.1 (contradicted): the sources say otherwise: "{BAD}"' in prompt
    assert "block.0" not in prompt
    assert EVIDENCE[0] in prompt
    first, second = gate.judge.cases
    assert first.pack is second.pack
    assert (second.draft, first.round_id != second.round_id) == (GOOD, True)


@both_styles
def test_a_second_failure_abstains_with_no_trace_of_either_draft(run, caplog):
    caplog.set_level(logging.DEBUG)
    gate, writer = gate_of(), Writer(BAD, "Surely 1899 [1].", GOOD)
    outcome = run(gate, writer=writer)
    assert (outcome.status, outcome.reason, outcome.answer) == ("abstained", "rejected", None)
    assert (len(writer.prompts), len(gate.judge.cases)) == (2, 2)
    shown = [repr(outcome), json.dumps(outcome.to_dict()), str(pickle.dumps(outcome)), caplog.text]
    assert not [text for text in shown if "1899" in text.replace(outcome.run_id, "")]


def test_repair_off_never_calls_the_writer():
    writer = Writer(GOOD)
    assert run_sync(gate_of(repair="off"), draft=BAD, writer=writer).status == "abstained"
    assert writer.prompts == []


@pytest.mark.parametrize("evidence", [[], [""], ["  ", "\n"]])
@pytest.mark.parametrize("draft", [GOOD, None])
def test_no_evidence_abstains_without_judge_or_writer(evidence, draft):
    gate, writer = gate_of(), Writer(GOOD)
    outcome = run_sync(gate, evidence=evidence, draft=draft, writer=writer, facts={"today": "Monday"})
    assert (outcome.status, outcome.reason) == ("abstained", "no_evidence")
    assert gate.judge.cases == writer.prompts == []
    assert not gate.check(question=QUESTION, evidence=evidence, answer=GOOD).passed


@pytest.mark.parametrize("draft", ["The sources do not say.", CitedAnswer(blocks=[], declined=True)])
def test_declining_abstains_without_spending_the_repair(draft):
    writer = Writer(GOOD)
    outcome = run_sync(gate_of(FakeJudge(decline=["do not say"])), draft=draft, writer=writer)
    assert (outcome.status, outcome.reason, writer.prompts) == ("abstained", "declined", [])


def test_a_reply_off_the_subject_fails_even_if_it_claims_nothing():
    gate = gate_of(FakeJudge(script={"global.task_scope": "fail"}, no_claims=["winter"]))
    assert run_sync(gate, draft="I like winter.").status == "abstained"


def test_citations_are_only_those_used():
    evidence = ["Unused.", Passage(EVIDENCE[0], id="orme.md", version="3"), "Stone."]
    draft = "It opened in 1932 [orme.md]. It is stone [2][3]."
    second, third = run_sync(gate_of(), evidence=evidence, draft=draft).citations
    assert (second.number, second.id, second.version, third.number) == (2, "orme.md", "3", 3)
    assert second.sha256 == evidence[1].sha256
    assert [draft[slice(*span)] for span in third.spans] == ["It is stone [2][3]."]


def test_structured_blocks_are_rendered_with_markers_and_judged_one_by_one():
    gate = gate_of()
    draft = CitedAnswer(
        blocks=[CitedBlock(text="It opened. In 1932.", citations=[1]), CitedBlock(text="Bye.")]
    )
    assert run_sync(gate, draft=draft).answer == "It opened. In 1932. [1] Bye."
    assert [block.sources for block in gate.judge.cases[0].blocks] == [(0,), ()]


def test_the_pack_is_frozen_against_the_callers_later_changes():
    gate, evidence = gate_of(), list(EVIDENCE)

    def writer(prompt):
        evidence[0] = "It opened in 1899."
        return GOOD

    run_sync(gate, evidence=evidence, draft=BAD, writer=writer)
    assert gate.judge.cases[1].pack.passages[0].text == EVIDENCE[0]


def test_history_and_facts_reach_the_judge_the_writer_and_the_hashes():
    gate, writer = gate_of(), Writer(GOOD)
    run_sync(gate, writer=writer, history=[("human", "Tell me of Orme")], facts={"tier": "gold"})
    run_sync(gate, draft=GOOD)
    told, plain = (case.pack for case in gate.judge.cases)
    assert (told.history, told.facts) == ((("user", "Tell me of Orme"),), ("tier: gold",))
    assert "Tell me of Orme" in writer.prompts[0]
    assert "tier: gold" in writer.prompts[0]
    assert told.question_sha256 != plain.question_sha256
    assert told.evidence_sha256 != plain.evidence_sha256


@both_styles
@pytest.mark.parametrize("failure", [JudgeError("down"), RuntimeError(BAD)])
def test_a_judge_failure_is_an_error_that_is_logged_and_not_repaired(run, failure, caplog):
    writer = Writer(GOOD)
    outcome = run(gate_of(FakeJudge(script=failure)), draft=BAD, writer=writer)
    assert (outcome.status, outcome.reason, outcome.answer) == ("error", "judge_unavailable", None)
    assert outcome.text != run(gate_of(), draft=BAD).text
    assert writer.prompts == []
    assert outcome.run_id in caplog.text
    assert BAD not in caplog.text


@both_styles
def test_on_error_raise_raises_after_telling_listeners(run):
    heard = []
    gate = gate_of(FakeJudge(script=RuntimeError(BAD)), on_error="raise", on_outcome=heard.append)
    with pytest.raises(JudgeError) as raised:
        run(gate, draft=BAD)
    assert (raised.value.__context__, "1899" in str(raised.value)) == (None, False)
    assert [outcome.status for outcome in heard] == ["error"]


def test_check_raises_when_it_cannot_judge():
    with pytest.raises(JudgeError):
        Gate(FakeJudge(script=JudgeError("down"))).check(**ASKED, answer=GOOD)


@both_styles
def test_the_first_drafts_exception_is_the_callers_but_the_repairs_is_an_error(run):
    with pytest.raises(KeyError):
        run(gate_of(), writer=Writer(KeyError("quota")))
    assert run(gate_of(), draft=BAD, writer=Writer(KeyError(BAD))).reason == Reason.REPAIR_FAILED


@both_styles
def test_a_pass_after_the_deadline_is_an_error(run):
    gate = gate_of(FakeJudge(script=lambda case: time.sleep(0.06) or {}), deadline=0.05)
    outcome = run(gate, draft=GOOD)
    assert (outcome.status, outcome.reason, outcome.answer) == ("error", "deadline", None)


async def test_the_deadline_ends_an_async_writer_that_hangs():
    async def hang(prompt):
        await asyncio.Event().wait()

    assert (await gate_of(deadline=0.05).arun(**ASKED, writer=hang)).reason == "deadline"


async def test_cancellation_propagates():
    task = asyncio.create_task(gate_of(FakeJudge(latency=60)).arun(**ASKED, draft=GOOD))
    await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_an_async_writer_in_a_sync_run_is_an_error():
    async def writer(prompt):
        return GOOD

    assert run_sync(gate_of(), writer=writer).reason == "invalid_input"


def test_failing_hooks_do_not_change_an_outcome():
    def fail(outcome):
        raise RuntimeError

    gate = gate_of(on_outcome=fail, notice=fail)
    assert run_sync(gate, draft=GOOD).answer == GOOD
    assert run_sync(gate, draft=BAD).text == run_sync(gate_of(), draft=BAD).text


def test_notice_is_a_function_of_the_outcome():
    gate = gate_of(notice=lambda outcome: f"Sorry ({outcome.reason})")
    assert run_sync(gate, draft=BAD).text == "Sorry (rejected)"


def test_one_gate_serves_threads_and_loops_without_mixing_runs():
    gate = gate_of(FakeJudge(reject=["odd"], latency=0.001))
    drafts = [f"Run {n} is {'odd' if n % 2 else 'even'} [1]." for n in range(80)]

    def one(n):
        asked = ASKED | {"draft": drafts[n]}
        return (gate.run(**asked) if n % 3 else asyncio.run(gate.arun(**asked))).answer

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(one, range(80))) == [None if "odd" in draft else draft for draft in drafts]


def test_a_gate_is_immutable_and_its_copies_are_itself():
    gate = gate_of()
    with pytest.raises(AttributeError):
        gate.repair = "off"
    assert copy.deepcopy(gate) is gate


def test_without_release_check_works_and_run_lists_the_choices():
    gate = Gate(FakeJudge())
    assert gate.check(**ASKED, answer=GOOD).passed
    with pytest.raises(ConfigError, match=r"unqualified.*observe.*shadow.*Policy"):
        run_sync(gate, draft=GOOD)


@pytest.mark.parametrize(
    "options",
    [
        {"release": "yes"},
        {"release": True},
        {"release": "missing.json"},
        {"release": "shadow"},
        {"repair": "twice"},
        {"deadline": 0},
        {"deadline": float("nan")},
        {"on_error": "ignore"},
        {"notice": "Sorry"},
        {"budget": 5},
        {"sample_rate": 0.5},
    ],
)
def test_bad_configuration_raises_at_construction(options):
    with pytest.raises(ConfigError):
        gate_of(**options)


@pytest.mark.parametrize("evidence", [[], EVIDENCE])
@pytest.mark.parametrize(
    ("draft", "reason"), [("Hello! How can I help?", "no_claims"), ("Yes, you can.", None)]
)
def test_only_a_chat_turn_that_claims_nothing_needs_no_evidence(evidence, draft, reason):
    gate = gate_of(FakeJudge(no_claims=["Hello"], script={"global.task_scope": "fail"}))
    outcome = drive(run_flow(gate, "Hi", evidence, draft, conversational=True))
    assert (outcome.reason if outcome.answer else None) == reason
    assert run_sync(gate, evidence=evidence, draft=draft).answer is None


def test_a_greeting_does_not_excuse_a_failed_block():
    gate = gate_of(FakeJudge(no_claims=["Hello"], reject=["1899"]))
    assert drive(run_flow(gate, "Hi", EVIDENCE, "Hello! It was 1899.", conversational=True)).answer is None


def test_real_grounded_answers_pass_the_structural_checks(report_rows):
    grounded = [row for row in report_rows if row["grounded"]]
    released = 0
    for row in grounded:
        gate = gate_of(FakeJudge(), repair="off")
        outcome = gate.run(question=row["question"], evidence=row["evidence"], draft=row["answer"])
        released += outcome.answer == row["answer"] and len(gate.judge.cases) == 1
    assert released >= 0.98 * len(grounded)
