"""Arrangements that would leak are refused, and exceptions carry no draft."""

import traceback

import pytest
from langchain.agents import create_agent
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.exceptions import ModelRateLimitError, OutputParserException
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.tracers import BaseTracer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import TypeAdapter

from clef_judge import ConfigError, Gate
from clef_judge.testing import FakeJudge
from langchain_clef import ClefJudgeRunnable
from tests.langchain import kit
from tests.langchain.kit import BAD, GOOD, QUESTION, SECRET

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|migration guide)")


def with_history(llm):
    return RunnableWithMessageHistory(kit.message_chain(llm), InMemoryChatMessageHistory)


def with_checkpointer(llm):
    return create_agent(llm, [], checkpointer=InMemorySaver())


def saving(llm):
    memory = ConversationBufferMemory()
    return kit.text_chain(llm) | (lambda text: memory.save_context({"q": ""}, {"a": text}) or text)


def in_function(build):
    def hide(llm):
        inner = build(llm)
        return RunnableLambda(lambda value: inner.invoke(value))

    return hide


def in_method(llm):
    class Service:
        def __init__(self):
            self.agent = with_checkpointer(llm)

        def answer(self, value):
            return self.agent.invoke(value)

    return RunnableLambda(Service().answer)


def bound_to(llm):
    return llm.model_copy(update={"callbacks": [kit.Recorder()]})


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (with_history, "RunnableWithMessageHistory.ClefJudgeRunnable"),
        (lambda llm: with_history(llm).with_retry() | str, "memory"),
        (in_function(with_history), "memory"),
        (lambda llm: kit.retrieval_qa(llm, memory=ConversationBufferMemory()), "memory"),
        (saving, "memory"),
        (with_checkpointer, "ClefJudgeMiddleware"),
        (in_function(with_checkpointer), "checkpointer"),
        (in_method, "checkpointer"),
        (lambda llm: kit.text_chain(bound_to(llm)), "tracers="),
        (lambda llm: kit.retrieval_qa(bound_to(llm)), "tracers="),
        (lambda llm: create_agent(bound_to(llm), []), "tracers="),
        (lambda llm: kit.text_chain(llm).with_config(callbacks=[kit.Recorder()]), "tracers="),
        (lambda llm: kit.text_chain(llm).with_listeners(on_end=print), "with_listeners"),
        (lambda llm: RunnablePassthrough(), "Wrap the chain itself"),
        (lambda llm: "a chain", "runnable"),
    ],
)
def test_a_chain_that_would_leak_is_refused_with_advice(build, advice):
    with pytest.raises(ConfigError, match=advice):
        ClefJudgeRunnable(build(kit.model(BAD)), gate=kit.gate(repair="off"))


def test_a_gate_cannot_be_piped_after_a_chain():
    with pytest.raises(TypeError):
        kit.text_chain(kit.model(BAD)) | kit.gate()


def test_a_gate_without_release_is_refused():
    with pytest.raises(ConfigError, match="unqualified"):
        ClefJudgeRunnable(kit.text_chain(kit.model(GOOD)), gate=Gate(FakeJudge()))


@pytest.mark.parametrize("tracers", [[BaseTracer], [BaseCallbackHandler], [object], ["name"], kit.Recorder()])
def test_tracers_cannot_open_the_gate_to_every_handler(tracers):
    with pytest.raises(ConfigError, match="tracers must"):
        ClefJudgeRunnable(kit.text_chain(kit.model(GOOD)), gate=kit.gate(), tracers=tracers)


def test_a_named_handler_may_be_bound_and_sees_the_draft():
    named, other = kit.Recorder(), kit.Recorder()
    chain = ClefJudgeRunnable(
        kit.text_chain(kit.model(BAD, callbacks=[named])), gate=kit.gate(), tracers=[named]
    )
    chain.invoke(QUESTION, {"callbacks": [other]})
    assert (SECRET in kit.dump(named.events), SECRET in kit.dump(other.events)) == (True, False)


def test_an_interrupted_graph_releases_nothing():
    graph = StateGraph(MessagesState).add_sequence(
        [("write", lambda _: {"messages": [("ai", GOOD)]}), ("review", lambda _: interrupt(BAD))]
    )
    inner = graph.add_edge(START, "write").compile()
    chain = ClefJudgeRunnable(
        inner, gate=kit.gate(repair="off"), evidence=lambda *_: [kit.FACT], include_outcome=True
    )
    result = chain.invoke({"messages": [QUESTION]})
    assert result["outcome"].status == "error"
    assert "opened in" not in kit.dump(result)


UNHEARD = kit.model(BAD)


class ProviderError(Exception):
    def __init__(self, body, *, status_code):
        super().__init__(f"Error: {body}")
        self.body, self.status_code = body, status_code


def chained(text):
    try:
        int(text)
    except ValueError as error:
        error.add_note(text)
        raise ExceptionGroup("Several", [error]) from error


@pytest.mark.parametrize("use_async", [False, True])
@pytest.mark.parametrize(
    ("chain", "kind"),
    [
        (kit.text_chain(kit.model(BAD)) | JsonOutputParser(), OutputParserException),
        (kit.text_chain(kit.model(BAD)) | (lambda text: {}[text]), KeyError),
        (kit.text_chain(kit.model(BAD)) | (lambda text: TypeAdapter(int).validate_python(text)), ValueError),
        (kit.text_chain(kit.model(BAD)) | chained, Exception),
        (kit.text_chain(kit.model(lambda _: ProviderError(BAD, status_code=400))), ProviderError),
        (RunnableLambda(lambda _: int(BAD)), ValueError),
        (RunnableLambda(lambda q: int(UNHEARD.invoke(q, {"callbacks": []}).text)), ValueError),
    ],
)
async def test_an_exception_keeps_its_type_and_loses_the_draft(chain, kind, use_async):
    async def seen(runnable):
        recorder = kit.Recorder()
        config = {"callbacks": [recorder]}
        with pytest.raises(kind) as caught:
            await runnable.ainvoke(QUESTION, config) if use_async else runnable.invoke(QUESTION, config)
        return kit.dump([caught.value, traceback.format_exception(caught.value), recorder.events])

    assert SECRET in await seen(chain)
    assert SECRET not in await seen(ClefJudgeRunnable(chain, gate=kit.gate(repair="off")))


def test_what_a_retry_policy_reads_survives():
    llm = kit.model(lambda _: ProviderError(BAD, status_code=400))
    with pytest.raises(ProviderError) as caught:
        ClefJudgeRunnable(kit.text_chain(llm), gate=kit.gate()).invoke(QUESTION)
    assert (caught.value.status_code, caught.value.body) == (400, None)


def test_an_error_from_before_any_draft_is_raised_as_it_is():
    error = ModelRateLimitError("Slow down.")
    chain = ClefJudgeRunnable(kit.text_chain(kit.model(error, error, GOOD)), gate=kit.gate())
    with pytest.raises(ModelRateLimitError) as caught:
        chain.invoke(QUESTION)
    assert caught.value is error
    assert chain.with_retry(wait_exponential_jitter=False).invoke(QUESTION) == GOOD
