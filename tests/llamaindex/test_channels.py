"""Engine kinds by channels: no rejected text gets out, and without the gate it does."""

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.tools import QueryEngineTool, RetrieverTool

from llama_index_clef import ClefChatEngine, ClefFunctionAgent, ClefQueryEngine
from tests.llamaindex.support import (
    ABSTAINED,
    BAD,
    CHAT_ENGINES,
    CHAT_METHODS,
    FACT,
    GOOD,
    LIE,
    QUERY_ENGINES,
    QUESTION,
    FixedRetriever,
    ScriptedLLM,
    ask,
    call,
    everything_in,
    make_gate,
    plain,
)

ENDINGS = pytest.mark.parametrize(
    ("second", "served"), [(BAD, ABSTAINED), (GOOD, GOOD)], ids=["abstained", "repaired"]
)


def leaking(channels):
    return {name for name, content in channels.items() if LIE in everything_in(content)}


@pytest.mark.parametrize("build", QUERY_ENGINES)
@pytest.mark.parametrize("method", ["query", "aquery"])
@pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streaming"])
class TestQueryEngines:
    @ENDINGS
    async def test_gated(self, build, method, streaming, second, served):
        llm, retriever = ScriptedLLM(BAD, second), FixedRetriever(FACT)
        engine = ClefQueryEngine(build(llm, retriever, streaming=streaming), gate=make_gate())
        response, tokens = await ask(engine, method)
        assert leaking({"response": response, "stream": tokens}) == set()
        assert "".join(tokens) == response.metadata["clef"]["text"] == served
        assert (len(llm.requests), len(retriever.queries)) == (2, 1)
        assert FACT in response.source_nodes[0].text

    async def test_ungated_control(self, build, method, streaming):
        engine = build(ScriptedLLM(BAD), FixedRetriever(FACT), streaming=streaming)
        response, tokens = await ask(engine, method)
        assert "stream" in leaking({"stream": tokens})
        gated = ClefQueryEngine(
            build(ScriptedLLM(GOOD), FixedRetriever(FACT), streaming=streaming), gate=make_gate()
        )
        assert type((await ask(gated, method))[0]) is type(response)


@pytest.mark.parametrize("build", CHAT_ENGINES)
@pytest.mark.parametrize("method", CHAT_METHODS)
class TestChatEngines:
    @ENDINGS
    async def test_gated(self, build, method, second, served):
        class RecordingMemory(ChatMemoryBuffer):
            def put(self, message):
                ever_stored.append(message)
                super().put(message)

            async def aput(self, message):
                self.put(message)

        ever_stored = []
        llm, retriever = ScriptedLLM(BAD, second), FixedRetriever(FACT)
        engine = ClefChatEngine(build(llm, retriever, RecordingMemory(token_limit=999)), gate=make_gate())
        reply, tokens = await ask(engine, method)
        assert leaking({"response": reply, "stream": tokens, "memory": ever_stored}) == set()
        assert "".join(tokens) == str(reply) == reply.metadata["clef"]["text"] == served
        assert [(m.role, m.content) for m in engine.chat_history] == [
            ("user", QUESTION),
            ("assistant", served),
        ]
        assert (len(llm.requests), len(retriever.queries)) == (2, 1)
        assert [node.text for node in reply.source_nodes] == [FACT]

    async def test_ungated_control(self, build, method):
        engine = build(ScriptedLLM(BAD), FixedRetriever(FACT))
        reply, tokens = await ask(engine, method)
        channels = {"response": reply, "stream": tokens, "memory": engine.chat_history}
        assert leaking(channels) == set(channels)


def retriever_tool():
    return RetrieverTool.from_defaults(FixedRetriever(FACT), name="search")


def query_tool():
    return QueryEngineTool.from_defaults(plain(ScriptedLLM(BAD, GOOD)), name="search")


def function_around_an_engine():
    engine = plain(ScriptedLLM(BAD, GOOD))

    def search(input: str) -> str:
        return str(engine.query(input))

    return search


@pytest.mark.parametrize("tool", [retriever_tool, query_tool, function_around_an_engine])
@pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streaming"])
@pytest.mark.parametrize("in_workflow", [False, True], ids=["alone", "in_workflow"])
class TestAgents:
    async def run(self, agent, in_workflow):
        runner = AgentWorkflow([agent]) if in_workflow else agent
        memory = ChatMemoryBuffer(token_limit=999)
        handler = runner.run(user_msg=QUESTION, memory=memory)
        events = [event async for event in handler.stream_events(expose_internal=True)]
        return {"result": await handler, "events": events, "memory": memory.get_all()}

    @ENDINGS
    async def test_gated(self, tool, streaming, in_workflow, second, served):
        llm = ScriptedLLM(call("search", saying=BAD, thinking=BAD, input=QUESTION), BAD, second)
        agent = ClefFunctionAgent(gate=make_gate(), llm=llm, tools=[tool()], streaming=streaming)
        channels = await self.run(agent, in_workflow)
        assert leaking(channels) == set()
        assert str(channels["result"]) == channels["result"].metadata["clef"]["text"] == served
        assert channels["memory"][-1].content == served
        assert (
            "".join(event.delta for event in channels["events"] if hasattr(event, "delta"))
            == served * streaming
        )

    async def test_ungated_control(self, tool, streaming, in_workflow):
        llm = ScriptedLLM(call("search", input=QUESTION), BAD)
        channels = await self.run(FunctionAgent(llm=llm, tools=[tool()], streaming=streaming), in_workflow)
        assert leaking(channels) == set(channels)
