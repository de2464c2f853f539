"""Gate a chat engine and an agent, and evaluate a batch of answers.

LlamaIndex is real. The LLM and the judge are simulated, so this runs offline: the LLM first claims that
returns take 90 days, and the judge rejects that phrase. In an application, use your LLM and `ClefJudge()`.

    pip install ".[llamaindex]"
    python examples/llamaindex_chat_and_agent.py
"""

import asyncio

from llama_index.core import Document, SummaryIndex
from llama_index.core.agent.workflow import AgentStream
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.evaluation import BatchEvalRunner
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.tools import RetrieverTool

from clef_judge import Gate
from clef_judge.testing import FakeJudge
from llama_index_clef import ClefChatEngine, ClefEvaluator, ClefFunctionAgent

POLICY = "Members can return unopened items within 30 days of delivery."
QUESTION = "How long do I have to return an item?"
WRONG, RIGHT = "You have 90 days.", "Members have 30 days from delivery, if it is unopened."


def simulated_reply(messages, **_):
    if POLICY not in str(messages):
        search = ToolCallBlock(tool_call_id="1", tool_name="policies", tool_kwargs={"input": QUESTION})
        return ChatMessage(role="assistant", blocks=[search])
    return ChatMessage(RIGHT if WRONG in str(messages) else WRONG, role="assistant")


llm = MockFunctionCallingLLM(response_generator=simulated_reply, is_chat_model=True)
index = SummaryIndex.from_documents([Document(text=POLICY)])
gate = Gate(FakeJudge(reject="90 days"), release="unqualified")


async def main():
    chat = ClefChatEngine(index.as_chat_engine(chat_mode="context", llm=llm), gate=gate)
    reply = await chat.astream_chat(QUESTION)
    print("Chat stream:", "".join([token async for token in reply.async_response_gen()]))
    print("Chat memory:", [message.content for message in chat.chat_history])

    policies = RetrieverTool.from_defaults(index.as_retriever(), name="policies")
    handler = ClefFunctionAgent(gate=gate, llm=llm, tools=[policies]).run(user_msg=QUESTION)
    deltas = [event.delta async for event in handler.stream_events() if isinstance(event, AgentStream)]
    print("Agent stream:", "".join(deltas))
    print("Agent repaired:", (await handler).metadata["clef"]["repaired"])

    runner = BatchEvalRunner({"grounded": ClefEvaluator(gate=gate)}, workers=8)
    results = await runner.aevaluate_response_strs([QUESTION] * 2, [RIGHT, WRONG], [[POLICY]] * 2)
    for result in results["grounded"]:
        print("Evaluation:", result.feedback)


asyncio.run(main())
