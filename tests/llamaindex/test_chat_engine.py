import pytest
from llama_index.core import Document, SummaryIndex
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.chat_engine import CondenseQuestionChatEngine, ContextChatEngine, SimpleChatEngine

from clef_judge import ConfigError, JudgeError
from clef_judge.testing import FakeJudge
from llama_index_clef import ClefChatEngine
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
    condense_plus_context,
    condense_question,
    context,
    everything_in,
    evidence,
    make_gate,
    sub_question,
)

EVERY_ENGINE = pytest.mark.parametrize("build", CHAT_ENGINES)


@EVERY_ENGINE
@pytest.mark.parametrize("method", CHAT_METHODS)
async def test_a_follow_up_is_judged_with_its_conversation(build, method):
    judge = FakeJudge()
    engine = ClefChatEngine(build(ScriptedLLM(GOOD), FixedRetriever(FACT)), gate=make_gate(judge))
    await ask(engine, method)
    await ask(engine, method, "Are you sure?")
    first, second = (case.pack for case in judge.cases)
    assert first.history == ()
    assert (second.question, second.history) == ("Are you sure?", (("user", QUESTION), ("assistant", GOOD)))
    assert evidence(judge) == [FACT]
    engine.reset()
    assert engine.chat_history == []


@EVERY_ENGINE
@pytest.mark.parametrize("method", ["chat", "astream_chat"])
async def test_a_given_history_is_used_as_the_engine_uses_it(build, method):
    judge = FakeJudge()
    ungated = build(ScriptedLLM(GOOD), FixedRetriever(FACT))
    gated = ClefChatEngine(build(ScriptedLLM(GOOD), FixedRetriever(FACT)), gate=make_gate(judge))
    for engine in (ungated, gated):
        await ask(engine, method, chat_history=[ChatMessage("I live in Orme.")])
    assert judge.cases[0].pack.history == (("user", "I live in Orme."),)
    assert gated.chat_history == ungated.chat_history


@EVERY_ENGINE
@pytest.mark.parametrize(
    ("draft", "reason"), [("Hello! How can I help?", "no_claims"), ("Yes, you can.", "rejected")]
)
def test_only_a_turn_that_claims_nothing_is_let_through(build, draft, reason):
    judge = FakeJudge(no_claims="Hello", script={"global.task_scope": "fail"})
    engine = ClefChatEngine(build(ScriptedLLM(draft), FixedRetriever(FACT)), gate=make_gate(judge))
    assert engine.chat("Hi").metadata["clef"]["reason"] == reason


@EVERY_ENGINE
def test_llamaindexs_placeholder_is_not_served_as_a_greeting(build):
    engine = ClefChatEngine(
        build(ScriptedLLM(GOOD), FixedRetriever()), gate=make_gate(FakeJudge(no_claims=""))
    )
    assert str(engine.chat(QUESTION)) == ABSTAINED


def test_the_rewrite_keeps_the_system_prompt_and_the_conversation():
    llm = ScriptedLLM(GOOD, BAD, GOOD)
    engine = ClefChatEngine(context(llm, FixedRetriever(FACT), system_prompt="Be brief."), gate=make_gate())
    engine.chat(QUESTION)
    assert engine.chat("Really?").metadata["clef"]["repaired"]
    assert llm.requests[2][:-2] == llm.requests[1]
    assert "Be brief." in llm.requests[2][0].content


@pytest.mark.parametrize("mode", ["context", "condense_plus_context", "condense_question", "best"])
async def test_engines_from_an_index_with_the_default_memory(mode):
    inner = SummaryIndex.from_documents([Document(text=FACT)]).as_chat_engine(mode, llm=ScriptedLLM(BAD))
    engine = ClefChatEngine(inner, gate=make_gate())
    for method in CHAT_METHODS:
        await ask(engine, method)
    assert [message.content for message in inner.chat_history] == [QUESTION, ABSTAINED] * 4


def test_sub_answers_are_in_no_source():
    llm = ScriptedLLM(GOOD)
    inner = CondenseQuestionChatEngine.from_defaults(sub_question(llm, FixedRetriever(FACT)), llm=llm)
    reply = ClefChatEngine(inner, gate=make_gate()).chat(QUESTION)
    assert str(reply) == reply.sources[0].content == GOOD
    assert LIE not in everything_in(reply)


def test_an_unread_stream_is_remembered_all_the_same():
    engine = ClefChatEngine(context(ScriptedLLM(BAD), FixedRetriever(FACT)), gate=make_gate())
    engine.stream_chat(QUESTION)
    assert [message.content for message in engine.chat_history] == [QUESTION, ABSTAINED]


def test_a_raised_outage_leaves_memory_untouched():
    gate = make_gate(FakeJudge(script=JudgeError("down")), on_error="raise")
    engine = ClefChatEngine(context(ScriptedLLM(BAD), FixedRetriever(FACT)), gate=gate)
    with pytest.raises(JudgeError):
        engine.chat(QUESTION)
    assert engine.chat_history == []


def test_a_subclass_that_edits_its_reply_needs_another_repair_and_its_edit_is_judged():
    class Signing(ContextChatEngine):
        def chat(self, message, chat_history=None):
            reply = super().chat(message, chat_history)
            reply.response += f" {BAD}"
            return reply

    inner = Signing.from_defaults(FixedRetriever(FACT), llm=ScriptedLLM(GOOD))
    with pytest.raises(ConfigError, match="llm="):
        ClefChatEngine(inner, gate=make_gate())
    assert ClefChatEngine(inner, gate=make_gate(repair="prune")).chat(QUESTION).metadata["clef"]["repaired"]


def test_other_engines_are_refused():
    with pytest.raises(ConfigError, match="SimpleChatEngine"):
        ClefChatEngine(SimpleChatEngine.from_defaults(llm=ScriptedLLM(GOOD)), gate=make_gate())


@pytest.mark.parametrize("method", CHAT_METHODS)
async def test_earlier_chunks_are_passed_on_and_are_the_evidence(method):
    judge = FakeJudge()
    engine = ClefChatEngine(context(ScriptedLLM(GOOD), FixedRetriever()), gate=make_gate(judge))
    _, tokens = await ask(engine, method, prev_chunks=FixedRetriever(FACT).nodes)
    assert (tokens, evidence(judge)) == ([GOOD], [FACT])


@pytest.mark.parametrize("build", [condense_plus_context, condense_question])
def test_a_condenser_that_answers_instead_is_in_no_source(build):
    retriever = FixedRetriever(FACT)
    engine = ClefChatEngine(build(ScriptedLLM(GOOD, BAD, GOOD), retriever), gate=make_gate())
    engine.chat(QUESTION)
    reply = engine.chat("Really?")
    assert (str(reply), retriever.queries[-1]) == (GOOD, BAD)
    assert LIE not in everything_in(reply)
