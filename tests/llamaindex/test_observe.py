"""In "observe" nothing served changes, and the judge still hears every answer with its evidence."""

import threading

import pytest
from llama_index.core.agent.workflow import AgentStream, FunctionAgent
from llama_index.core.tools import QueryEngineTool

from clef_judge import JudgeError
from clef_judge.testing import FakeJudge
from llama_index_clef import ClefChatEngine, ClefEvaluator, ClefFunctionAgent, ClefQueryEngine
from tests.llamaindex.support import (
    BAD,
    CHAT_ENGINES,
    CHAT_METHODS,
    FACT,
    LIE,
    QUERY_ENGINES,
    QUESTION,
    FixedRetriever,
    ScriptedLLM,
    ask,
    call,
    evidence,
    make_gate,
    plain,
)


@pytest.fixture(scope="module")
def observing(tmp_path_factory):
    store = f"sqlite:///{tmp_path_factory.mktemp('observe') / 'runs.db'}"
    return lambda judge=None: make_gate(judge, release="observe", store=store)


def judged(gate):
    assert gate.flush(30)
    (case,) = gate.judge.cases
    return case.draft, evidence(gate.judge)[0]


@pytest.mark.parametrize("build", QUERY_ENGINES)
@pytest.mark.parametrize("method", ["query", "aquery"])
@pytest.mark.parametrize("streaming", [False, True])
async def test_query_engines(observing, build, method, streaming):
    gate = observing()
    before, tokens_before = await ask(
        build(ScriptedLLM(BAD), FixedRetriever(FACT), streaming=streaming), method
    )
    inner = build(ScriptedLLM(BAD), FixedRetriever(FACT), streaming=streaming)
    response, tokens = await ask(ClefQueryEngine(inner, gate=gate), method)
    assert (tokens, type(response)) == (tokens_before, type(before))
    assert [node.text for node in response.source_nodes] == [node.text for node in before.source_nodes]
    assert response.metadata["clef"]["status"] == "observed"
    draft, passage = judged(gate)
    assert draft == BAD
    assert FACT in passage


@pytest.mark.parametrize("build", CHAT_ENGINES)
@pytest.mark.parametrize("method", CHAT_METHODS)
async def test_chat_engines(observing, build, method):
    gate, ungated = observing(), build(ScriptedLLM(BAD), FixedRetriever(FACT))
    engine = ClefChatEngine(build(ScriptedLLM(BAD), FixedRetriever(FACT)), gate=gate)
    reply, tokens = await ask(engine, method)
    assert tokens == (await ask(ungated, method))[1]
    assert engine.chat_history == ungated.chat_history
    assert reply.metadata["clef"]["status"] == "observed"
    assert judged(gate) == (BAD, FACT)


async def test_agents(observing):
    async def run(kind, **options):
        tool = QueryEngineTool.from_defaults(plain(ScriptedLLM(BAD)), name="search")
        llm = ScriptedLLM(call("search", saying="Let me look.", input=QUESTION), BAD)
        handler = kind(llm=llm, tools=[tool], **options).run(user_msg=QUESTION)
        deltas = [event.delta async for event in handler.stream_events() if isinstance(event, AgentStream)]
        return deltas, str(await handler), llm.requests

    gate = observing()
    assert await run(ClefFunctionAgent, gate=gate) == await run(FunctionAgent)
    assert judged(gate) == (BAD, FACT)


def test_a_stream_is_not_read_ahead_and_its_evidence_is_still_what_the_llm_saw(observing):
    gate, llm = observing(), ScriptedLLM(BAD)
    response = ClefQueryEngine(plain(llm, streaming=True), gate=gate).query(QUESTION)
    assert llm.requests == []
    assert next(response.response_gen) == "It"
    unseen = plain(llm, streaming=True, response_mode="generation")
    str(ClefQueryEngine(unseen, gate=gate).query(QUESTION))
    assert gate.flush(30)
    assert gate.judge.cases == []


def test_nobody_waits_for_the_judge_and_its_failure_changes_nothing(observing):
    answered = threading.Event()
    gate = observing(FakeJudge(script=lambda case: waited.append(answered.wait(30)) or JudgeError("down")))
    waited = []
    assert LIE in str(ClefQueryEngine(plain(ScriptedLLM(BAD)), gate=gate).query(QUESTION))
    answered.set()
    assert gate.flush(30)
    assert waited == [True]


def test_verify_response(observing):
    gate, response = observing(), plain(ScriptedLLM(BAD)).query(QUESTION)
    assert str(ClefEvaluator(gate=gate).verify_response(QUESTION, response)) == BAD
    assert judged(gate) == (BAD, FACT)
