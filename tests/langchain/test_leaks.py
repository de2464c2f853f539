"""Chain shapes by channels. Each cell first shows, on the ungated chain, that its probe can see a leak."""

import operator
from typing import Annotated, Any, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import adispatch_custom_event, dispatch_custom_event
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from clef_judge import CitedAnswer
from langchain_clef import ClefJudgeMiddleware, ClefJudgeRunnable
from tests.langchain import kit
from tests.langchain.kit import BAD, GOOD, NOTICE, QUESTION, SECRET

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|beta|experimental)")

THREAD = {"configurable": {"thread_id": "1"}}
MESSAGES = {"messages": [{"role": "user", "content": QUESTION}]}


def broadcast(text):
    dispatch_custom_event("draft", text)
    write_to_graph(text)
    return text


async def abroadcast(text):
    await adispatch_custom_event("draft", text)
    write_to_graph(text)
    return text


def write_to_graph(text):
    try:
        writer = get_stream_writer()
    except (KeyError, RuntimeError):  # Not inside a graph.
        return
    writer(text)


def with_reasoning(text):
    blocks = [{"type": "reasoning", "reasoning": f"Or {SECRET}?"}, {"type": "text", "text": text}]
    logprobs = {"content": [{"token": SECRET, "logprob": -1.0}]}
    return AIMessage(
        blocks, additional_kwargs={"reasoning_content": SECRET}, response_metadata={"logprobs": logprobs}
    )


def side_keys(llm):
    return (
        RunnablePassthrough.assign(context=operator.itemgetter("question") | kit.Retriever() | kit.join)
        .assign(raw=kit.prompt() | llm)
        .assign(answer=lambda x: x["raw"].text, loud=lambda x: x["raw"].text.title() + " " + SECRET)
    )


def function_chain(llm):
    def answer(question):
        context = kit.join(kit.Retriever().invoke(question))
        return llm.invoke(kit.prompt().invoke({"context": context, "question": question}))

    return RunnableLambda(answer)


def rag_graph(llm):
    class State(TypedDict, total=False):
        question: str
        context: Any
        answer: str

    chain = kit.prompt() | llm | StrOutputParser()
    graph = StateGraph(State).add_sequence(
        [
            ("retrieve", lambda state: {"context": kit.Retriever().invoke(state["question"])}),
            ("write", lambda state: {"answer": broadcast(chain.invoke(state))}),
        ]
    )
    return graph.add_edge(START, "retrieve").compile()


def wrapped(build, value, *, first=(), reply=str, needs_llm=False):
    def shape(drafts, gated):
        llm = kit.model(*first, *map(reply, drafts))
        options = {"llm": llm} if needs_llm else {}
        return (ClefJudgeRunnable(build(llm), gate=kit.gate(), **options) if gated else build(llm)), value

    return shape


def pipeline(drafts, gated):
    llm = kit.model(*(kit.calls("CitedAnswer", blocks=[{"text": text, "citations": [1]}]) for text in drafts))
    if gated:
        return ClefJudgeRunnable.from_llm(llm, kit.Retriever(), gate=kit.gate()), QUESTION
    return kit.message_chain(llm.bind_tools([CitedAnswer])), QUESTION


def agent(drafts, gated, *, reply=str, **options):
    llm = kit.model(kit.calls(text=f"I think it was {SECRET}. Let me check."), *map(reply, drafts))
    middleware = [ClefJudgeMiddleware(gate=kit.gate())] if gated else []
    return create_agent(llm, [kit.search], middleware=middleware, **options), MESSAGES


class Reply(BaseModel):
    answer: str


def inner_agent(llm):
    return create_agent(llm, [kit.search])


SHAPES = {
    "text": wrapped(kit.text_chain, QUESTION),
    "message": wrapped(kit.message_chain, QUESTION),
    "with_config": wrapped(lambda llm: kit.text_chain(llm).with_config(tags=["rag"]), QUESTION),
    "create_retrieval_chain": wrapped(kit.retrieval_chain, {"input": QUESTION}),
    "RetrievalQA": wrapped(kit.retrieval_qa, {"query": QUESTION}),
    "reasoning": wrapped(kit.message_chain, QUESTION, reply=with_reasoning),
    "side keys": wrapped(side_keys, {"question": QUESTION}),
    "custom events": wrapped(
        lambda llm: kit.text_chain(llm) | RunnableLambda(broadcast, abroadcast), QUESTION
    ),
    "function": wrapped(function_chain, QUESTION, needs_llm=True),
    "graph": wrapped(rag_graph, {"question": QUESTION}, needs_llm=True),
    "wrapped agent": wrapped(inner_agent, MESSAGES, first=[kit.calls(text=BAD)], needs_llm=True),
    "agent in a sequence": wrapped(
        lambda llm: inner_agent(llm) | (lambda x: x.get("model", x)["messages"][-1]),
        MESSAGES,
        first=[kit.calls()],
        needs_llm=True,
    ),
    "from_llm": pipeline,
    "middleware": agent,
    "middleware, reasoning": lambda *args: agent(*args, reply=with_reasoning),
    "middleware, structured": lambda *args: agent(
        *args, reply=lambda text: kit.calls("Reply", answer=text), response_format=Reply
    ),
}


def in_graph(runnable, value, *, nested=False):
    """A graph whose one node calls `runnable`, without passing the config on, and keeps its output."""

    class State(MessagesState):
        outputs: Annotated[list, operator.add]

    def node(state):
        return {"outputs": [runnable.invoke(value)]}

    async def anode(state):
        return {"outputs": [await runnable.ainvoke(value)]}

    step = RunnableLambda(node, anode)
    if nested:
        step = StateGraph(State).add_node("inner", step).add_edge(START, "inner").compile()
    return (
        StateGraph(State).add_node("rag", step).add_edge(START, "rag").compile(checkpointer=InMemorySaver())
    )


async def collect(iterator):
    return [item async for item in iterator]


async def run(runnable, value, use_async, config=None):
    return await runnable.ainvoke(value, config) if use_async else runnable.invoke(value, config)


async def stream(runnable, value, use_async, config=None, **options):
    if use_async:
        return await collect(runnable.astream(value, config, **options))
    return list(runnable.stream(value, config, **options))


async def batch(runnable, value, use_async):
    return await runnable.abatch([value]) if use_async else runnable.batch([value])


async def callbacks(runnable, value, use_async):
    recorder = kit.Recorder()
    await stream(runnable, value, use_async, {"callbacks": [recorder]})
    return recorder.events


async def events(runnable, value, _):
    return await collect(runnable.astream_events(value, version="v2"))


async def log(runnable, value, _):
    return [patch.ops async for patch in runnable.astream_log(value)]


async def graph_events(runnable, value, _):
    return await collect(in_graph(runnable, value).astream_events(MESSAGES, THREAD, version="v2"))


async def graph_events_v3(runnable, value, use_async):
    graph = in_graph(runnable, value)
    if use_async:
        return await collect(await graph.astream_events(MESSAGES, THREAD, version="v3"))
    return list(graph.stream_events(MESSAGES, THREAD, version="v3"))


def graph_mode(mode):
    async def channel(runnable, value, use_async):
        graph = in_graph(runnable, value, nested=True)
        return await stream(graph, MESSAGES, use_async, THREAD, stream_mode=mode, subgraphs=True)

    return channel


async def checkpoints(runnable, value, use_async):
    graph = in_graph(runnable, value)
    await run(graph, MESSAGES, use_async, THREAD)
    return [(saved.checkpoint, saved.pending_writes) for saved in graph.checkpointer.list(None)]


async def history(runnable, value, use_async):
    saved = InMemoryChatMessageHistory()
    chain = RunnableLambda(lambda _: value) | runnable | kit.dump
    await run(RunnableWithMessageHistory(chain, lambda: saved), [HumanMessage(QUESTION)], use_async, THREAD)
    return saved.messages


CHANNELS = {
    "invoke": run,
    "batch": batch,
    "stream": stream,
    "callbacks": callbacks,
    "astream_events": events,
    "astream_log": log,
    "graph events": graph_events,
    "graph events v3": graph_events_v3,
    **{
        f"graph {mode}": graph_mode(mode)
        for mode in ("messages", "updates", "values", "debug", "tasks", "checkpoints", "custom")
    },
    "saved checkpoints": checkpoints,
    "message history": history,
}
ASYNC_ONLY = {"astream_events", "astream_log", "graph events"}
WRITES_CUSTOM = {"custom events", "graph"}

CELLS = [
    pytest.param(shape, channel, use_async, id=f"{shape}-{channel}-{'async' if use_async else 'sync'}")
    for shape in SHAPES
    for channel in CHANNELS
    for use_async in (False, True)
    if (use_async or channel not in ASYNC_ONLY) and (channel != "graph custom" or shape in WRITES_CUSTOM)
]


@pytest.mark.parametrize(("shape", "channel", "use_async"), CELLS)
async def test_no_rejected_draft_is_on_any_channel(shape, channel, use_async):
    async def probe(drafts, *, gated):
        return kit.dump(await CHANNELS[channel](*SHAPES[shape](drafts, gated), use_async))

    assert SECRET in await probe([BAD], gated=False)
    for drafts, served in [([BAD, BAD], NOTICE[8:]), ([BAD, GOOD], GOOD)]:
        seen = await probe(drafts, gated=True)
        assert SECRET not in seen.casefold()
        assert served in seen
