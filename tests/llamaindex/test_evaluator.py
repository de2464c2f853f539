import pytest
from llama_index.core.base.response.schema import AsyncStreamingResponse, Response, StreamingResponse
from llama_index.core.evaluation import BatchEvalRunner
from llama_index.core.schema import TextNode

from clef_judge import ConfigError, Gate, JudgeError
from clef_judge.testing import FakeJudge
from llama_index_clef import ClefEvaluator, ClefQueryEngine
from tests.llamaindex.support import (
    ABSTAINED,
    BAD,
    CHAT_ENGINES,
    CHAT_METHODS,
    FACT,
    GOOD,
    LIE,
    QUESTION,
    FixedRetriever,
    ScriptedLLM,
    ask,
    context,
    everything_in,
    evidence,
    make_gate,
    multi_step,
    plain,
    sub_question,
)


def evaluator(judge=None):
    return ClefEvaluator(gate=Gate(judge or FakeJudge(reject=LIE)))


def response_of(text, *nodes):
    return Response(text, FixedRetriever(*nodes or [FACT]).nodes)


@pytest.mark.parametrize("answer", ["It opened in 1932 [1]", "- It is a bridge\n- It opened in 1932"])
def test_a_grounded_answer_passes_with_a_score(answer):
    result = evaluator().evaluate(QUESTION, answer, [FACT])
    assert (result.passing, result.score, result.invalid_result) == (True, 0.99, False)
    assert (result.query, result.response, result.contexts) == (QUESTION, answer, [FACT])


def test_feedback_names_each_failed_block_and_why():
    judge = FakeJudge(reject={LIE: "contradicted", "grey": "insufficient_evidence"})
    result = evaluator(judge).evaluate_response(QUESTION, response_of(f"It is a bridge. {BAD} It is grey."))
    count, wrong, unbacked = result.feedback.splitlines()
    assert (result.passing, count) == (False, "2 of 6 checks failed:")
    assert "contradicted" in wrong
    assert BAD in wrong
    assert "insufficient_evidence" in unbacked
    assert "It is grey." in unbacked


@pytest.mark.parametrize("contexts", [None, [], [""], ["  "]])
def test_no_evidence_does_not_pass(contexts):
    judge = FakeJudge()
    result = evaluator(judge).evaluate(QUESTION, GOOD, contexts)
    assert (result.passing, result.score, judge.cases) == (False, 0, [])


@pytest.mark.parametrize("answer", ["", "[1]", None, "Empty Response"])
def test_an_empty_answer_does_not_pass(answer):
    assert evaluator().evaluate_response(QUESTION, response_of(answer)).passing is False


def test_declining_is_reported_as_an_abstention():
    result = evaluator(FakeJudge(decline="not say")).evaluate(
        "Who designed it?", "The sources do not say.", [FACT]
    )
    assert result.passing is False
    assert "abstention" in result.feedback


@pytest.mark.parametrize(
    "arguments",
    [(None, GOOD, [FACT]), (QUESTION, None, [FACT]), (QUESTION, GOOD, FACT), (QUESTION, GOOD, [7])],
)
def test_bad_input_is_an_invalid_result(arguments):
    result = evaluator().evaluate(*arguments)
    assert (result.invalid_result, result.passing) == (True, None)
    assert result.invalid_reason.startswith("invalid_input: ")


def test_it_judges_the_llms_view_with_history_and_facts():
    judge = FakeJudge()
    node = TextNode(text=FACT, metadata={"town": "Orme", "cost": "9"}, excluded_llm_metadata_keys=["cost"])
    evaluator(judge).evaluate_response(
        QUESTION, response_of(GOOD, node), history=[("user", "Hi")], facts="2027"
    )
    assert evidence(judge) == [f"town: Orme\n\n{FACT}"]
    assert (judge.cases[0].pack.history, judge.cases[0].pack.facts) == ((("user", "Hi"),), ("2027",))


@pytest.mark.parametrize("build", [sub_question, multi_step])
def test_sub_answers_are_not_evidence(build):
    response = build(ScriptedLLM(GOOD), FixedRetriever(FACT)).query(QUESTION)
    assert evaluator().evaluate_response(QUESTION, response).contexts == [FACT]


@pytest.mark.parametrize(
    ("judge", "expected"),
    [(FakeJudge(reject=LIE), (False, False)), (FakeJudge(script=JudgeError("down")), (None, True))],
)
def test_a_gates_notice_is_not_judged_as_an_answer(judge, expected):
    response = ClefQueryEngine(plain(ScriptedLLM(BAD)), gate=make_gate(judge)).query(QUESTION)
    result = evaluator(FakeJudge()).evaluate_response(QUESTION, response)
    assert (result.passing, result.invalid_result) == expected


class TestStreams:
    @pytest.mark.parametrize("asynchronously", [False, True])
    async def test_both_kinds_are_evaluated_in_a_running_loop_and_can_still_be_read(self, asynchronously):
        engine = plain(ScriptedLLM(BAD), streaming=True)
        stream, async_stream = engine.query(QUESTION), await engine.aquery(QUESTION)
        for response in (stream, async_stream):
            if asynchronously:
                result = await evaluator().aevaluate_response(QUESTION, response)
            else:
                result = evaluator().evaluate_response(QUESTION, response)
            assert (result.response, result.passing) == (BAD, False)
        assert "".join(stream.response_gen) == str(stream) == BAD
        assert [token async for token in async_stream.response_gen] == [BAD]
        assert [token async for token in async_stream.async_response_gen()] == [BAD]

    def test_one_that_was_already_read_is_invalid(self):
        response = plain(ScriptedLLM(GOOD), streaming=True).query(QUESTION)
        list(response.response_gen)
        assert "already read" in evaluator().evaluate_response(QUESTION, response).invalid_reason

    @pytest.mark.parametrize("method", ["query", "aquery"])
    async def test_one_that_breaks_is_invalid_for_every_evaluator(self, method):
        def tokens():
            yield "It opened."
            raise ConnectionError

        async def atokens():
            for token in tokens():
                yield token

        nodes = FixedRetriever(FACT).nodes
        response = (
            StreamingResponse(tokens(), nodes)
            if method == "query"
            else AsyncStreamingResponse(atokens(), nodes)
        )
        assert [(await evaluator().aevaluate_response(QUESTION, response)).invalid_result for _ in "12"] == [
            True
        ] * 2


class TestBatches:
    def test_one_outage_does_not_fail_the_batch_or_cause_retries(self):
        judge = FakeJudge(reject=LIE, script=lambda case: JudgeError("down") if "grey" in case.draft else {})
        runner = BatchEvalRunner({"clef": evaluator(judge)}, workers=3)
        results = runner.evaluate_response_strs([QUESTION] * 3, [GOOD, "It is grey.", BAD], [[FACT]] * 3)[
            "clef"
        ]
        assert [(r.passing, r.invalid_result) for r in results] == [
            (True, False),
            (None, True),
            (False, False),
        ]
        assert (results[1].score, results[1].invalid_reason) == (None, "judge_unavailable: down")
        assert len(judge.cases) == 3

    async def test_two_evaluators_share_streaming_responses(self):
        engine = plain(ScriptedLLM(GOOD), streaming=True)
        responses = [engine.query(QUESTION), await engine.aquery(QUESTION)] * 4
        runner = BatchEvalRunner({"a": evaluator(), "b": evaluator()}, workers=8)
        results = await runner.aevaluate_responses([QUESTION] * 8, responses)
        assert {(r.response, r.passing) for r in results["a"] + results["b"]} == {(GOOD, True)}


class TestVerifyResponse:
    @pytest.mark.parametrize(("rewritten", "served"), [(GOOD, GOOD), (BAD, ABSTAINED)])
    def test_it_repairs_on_the_same_nodes_and_checks_the_repair(self, rewritten, served):
        llm, original = ScriptedLLM(rewritten), response_of(BAD)
        response = ClefEvaluator(gate=make_gate()).verify_response(QUESTION, original, llm=llm)
        assert (str(response), response.source_nodes, str(original)) == (served, original.source_nodes, BAD)
        assert LIE not in everything_in(response)
        assert [FACT in prompt for prompt in llm.prompts] == [True]

    async def test_a_stream_gives_a_new_stream(self):
        original = await plain(ScriptedLLM(f"{GOOD} {BAD}"), streaming=True).aquery(QUESTION)
        response = await ClefEvaluator(gate=make_gate(repair="prune")).averify_response(QUESTION, original)
        assert [token async for token in response.async_response_gen()] == [GOOD]

    @pytest.mark.parametrize(("gate", "message"), [(Gate(FakeJudge()), "release="), (make_gate(), "llm=")])
    def test_it_says_what_is_missing(self, gate, message):
        with pytest.raises(ConfigError, match=message):
            ClefEvaluator(gate=gate).verify_response(QUESTION, response_of(GOOD))


@pytest.mark.parametrize("build", CHAT_ENGINES)
@pytest.mark.parametrize("method", CHAT_METHODS)
@pytest.mark.parametrize("draft", [GOOD, BAD])
async def test_a_chat_reply_is_evaluated_on_its_nodes(build, method, draft):
    reply, _ = await ask(build(ScriptedLLM(draft), FixedRetriever(FACT)), method)
    result = evaluator().evaluate_response(QUESTION, reply)
    assert (result.passing, result.response, result.contexts) == (draft == GOOD, draft, [FACT])


async def test_a_chat_stream_that_has_not_ended_is_invalid():
    reply = await context(ScriptedLLM(GOOD), FixedRetriever(FACT)).astream_chat(QUESTION)
    assert "Read it first" in evaluator().evaluate_response(QUESTION, reply).invalid_reason
    assert "".join([token async for token in reply.async_response_gen()]) == GOOD
