"""A scripted LLM, a fixed retriever, and a builder for each kind of engine. The engines are the real ones."""

import asyncio
import dataclasses
import inspect
import json
from collections import deque
from typing import Any

from llama_index.core import get_response_synthesizer
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.base_selector import BaseSelector, MultiSelection, SingleSelection
from llama_index.core.base.llms.types import (
    ChatMessage,
    ChatResponse,
    CompletionResponse,
    LLMMetadata,
    TextBlock,
    ThinkingBlock,
    ToolCallBlock,
)
from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
)
from llama_index.core.indices.query.query_transform.base import IdentityQueryTransform
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.llms.llm import ToolSelection
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.query_engine import (
    CitationQueryEngine,
    CustomQueryEngine,
    MultiStepQueryEngine,
    RetrieverQueryEngine,
    RouterQueryEngine,
    SubQuestionQueryEngine,
    TransformQueryEngine,
)
from llama_index.core.question_gen.llm_generators import LLMQuestionGenerator
from llama_index.core.response_synthesizers import TreeSummarize
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.tools import QueryEngineTool
from pydantic import BaseModel, Field

from clef_judge import Gate
from clef_judge.testing import FakeJudge

QUESTION = "When did the bridge open?"
FACT = "The Orme bridge opened in 1932."
GOOD = "It opened in 1932 [1]."
# Letters keep it from occurring by chance in an id, a hash or an address.
LIE = "1899AD"
BAD = f"It opened in {LIE} [1]."
ABSTAINED = "I can't give you a reliable answer to that from the available sources."


def make_gate(judge=None, **options):
    return Gate(judge or FakeJudge(reject=LIE), **{"release": "unqualified", **options})


def call(tool, saying="", thinking="", **arguments):
    """A reply that calls `tool`."""
    blocks = [ThinkingBlock(content=thinking)] if thinking else []
    blocks += [TextBlock(text=saying)] if saying else []
    blocks.append(ToolCallBlock(tool_call_id=f"call-{tool}", tool_name=tool, tool_kwargs=arguments))
    return ChatMessage(role="assistant", blocks=blocks)


class ScriptedLLM(FunctionCallingLLM):
    """Gives its replies in order, and the last one from then on. A reply may be a function of the prompt."""

    replies: Any = Field(exclude=True, repr=False)
    requests: Any = Field(default_factory=list, exclude=True, repr=False)
    is_chat: bool = True
    window: int = 8000

    def __init__(self, *replies, **options):
        super().__init__(replies=deque(replies), **options)

    @property
    def metadata(self):
        return LLMMetadata(
            context_window=self.window,
            num_output=50,
            is_chat_model=self.is_chat,
            is_function_calling_model=True,
        )

    @property
    def prompts(self):
        return [r if isinstance(r, str) else "\n".join(m.content or "" for m in r) for r in self.requests]

    def _reply(self, request):
        self.requests.append(request)
        reply = self.replies.popleft() if len(self.replies) > 1 else self.replies[0]
        if callable(reply):
            reply = reply(
                request if isinstance(request, str) else "\n".join(m.content or "" for m in request)
            )
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, ChatMessage) else ChatMessage(role="assistant", content=reply)

    def _chat_stream(self, messages):
        message = self._reply(list(messages))
        for token in _tokens(message.content or ""):
            yield ChatResponse(message=message, delta=token)

    def _completion_stream(self, prompt):
        text = self._reply(prompt).content
        for token in _tokens(text):
            yield CompletionResponse(text=text, delta=token)

    @llm_chat_callback()
    def chat(self, messages, **kwargs):
        message = self._reply(list(messages))
        return ChatResponse(message=message, raw={"text": message.content})

    @llm_chat_callback()
    async def achat(self, messages, **kwargs):
        await asyncio.sleep(0)
        message = self._reply(list(messages))
        return ChatResponse(message=message, raw={"text": message.content})

    @llm_chat_callback()
    def stream_chat(self, messages, **kwargs):
        return self._chat_stream(messages)

    @llm_chat_callback()
    async def astream_chat(self, messages, **kwargs):
        return _async(self._chat_stream(messages))

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=self._reply(prompt).content)

    @llm_completion_callback()
    async def acomplete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=self._reply(prompt).content)

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **kwargs):
        return self._completion_stream(prompt)

    @llm_completion_callback()
    async def astream_complete(self, prompt, formatted=False, **kwargs):
        return _async(self._completion_stream(prompt))

    def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, **kwargs):
        return {"messages": chat_history}

    def get_tool_calls_from_response(self, response, error_on_no_tool_call=True, **kwargs):
        return [
            ToolSelection(
                tool_id=block.tool_call_id, tool_name=block.tool_name, tool_kwargs=block.tool_kwargs
            )
            for block in response.message.blocks
            if isinstance(block, ToolCallBlock)
        ]


def _tokens(text):
    first, *rest = text.split(" ")
    return [first, *(f" {word}" for word in rest)]


async def _async(items):
    for item in items:
        yield item


class FixedRetriever(BaseRetriever):
    """Returns the same node objects every time, as retrievers over an in-memory store do."""

    def __init__(self, *items):
        super().__init__()
        self.nodes = [
            NodeWithScore(node=TextNode(text=item) if isinstance(item, str) else item, score=1.0)
            for item in items
        ]
        self.queries = []

    def _retrieve(self, query_bundle):
        self.queries.append(query_bundle.query_str)
        return list(self.nodes)


class FixedSelector(BaseSelector):
    def __init__(self, *indexes):
        self.indexes = indexes

    def _get_prompts(self):
        return {}

    def _update_prompts(self, prompts):
        pass

    def _select(self, choices, query):
        return MultiSelection(
            selections=[SingleSelection(index=i, reason=f"From {LIE}.") for i in self.indexes]
        )

    async def _aselect(self, choices, query):
        return self._select(choices, query)


def plain(llm, retriever=None, **options):
    return RetrieverQueryEngine.from_args(retriever or FixedRetriever(FACT), llm=llm, **options)


def citation(llm, retriever, streaming=False, **options):
    return CitationQueryEngine.from_args(None, llm=llm, retriever=retriever, streaming=streaming, **options)


def router(llm, retriever, streaming=False):
    tools = [_tool(plain(llm, retriever, streaming=streaming), "bridges"), _tool(plain(llm), "tunnels")]
    return RouterQueryEngine(FixedSelector(0), tools, llm=llm)


def multi_router(llm, retriever, streaming=False):
    inner = ScriptedLLM(BAD)
    tools = [
        _tool(plain(inner, retriever), "bridges"),
        _tool(plain(inner, FixedRetriever("It is grey.")), "paint"),
    ]
    return RouterQueryEngine(
        FixedSelector(0, 1), tools, llm=llm, summarizer=TreeSummarize(llm, streaming=streaming)
    )


def sub_question(llm, retriever, streaming=False):
    questions = json.dumps({"items": [{"sub_question": "Opened when?", "tool_name": "bridges"}]})
    return SubQuestionQueryEngine(
        LLMQuestionGenerator.from_defaults(llm=ScriptedLLM(f"```json\n{questions}\n```")),
        get_response_synthesizer(llm=llm, streaming=streaming),
        [_tool(plain(ScriptedLLM(BAD), retriever), "bridges")],
        verbose=False,
    )


def multi_step(llm, retriever, streaming=False):
    synthesizer = get_response_synthesizer(llm=llm, streaming=streaming)
    return MultiStepQueryEngine(plain(ScriptedLLM(BAD), retriever), IdentityQueryTransform(), synthesizer, 1)


def transform(llm, retriever, streaming=False):
    return TransformQueryEngine(plain(llm, retriever, streaming=streaming), IdentityQueryTransform())


def _tool(engine, name):
    return QueryEngineTool.from_defaults(engine, name=name)


# `llm` writes the final answer. Where other engines answer on the way, they answer BAD.
QUERY_ENGINES = [plain, citation, router, multi_router, sub_question, multi_step, transform]


def context(llm, retriever, memory=None, **options):
    return ContextChatEngine.from_defaults(retriever, llm=llm, memory=memory or _memory(), **options)


def condense_plus_context(llm, retriever, memory=None, **options):
    return CondensePlusContextChatEngine.from_defaults(
        retriever, llm=llm, memory=memory or _memory(), **options
    )


def condense_question(llm, retriever, memory=None):
    return CondenseQuestionChatEngine.from_defaults(
        plain(llm, retriever), llm=llm, memory=memory or _memory()
    )


def _memory():
    return ChatMemoryBuffer.from_defaults(token_limit=4000)


CHAT_ENGINES = [context, condense_plus_context, condense_question]
CHAT_METHODS = ["chat", "achat", "stream_chat", "astream_chat"]


async def ask(engine, method, question=QUESTION, **options):
    """Call any engine by any method. Gives the response and the tokens that a reader gets."""
    response = getattr(engine, method)(question, **options)
    response = await response if inspect.isawaitable(response) else response
    if isinstance(response, AsyncStreamingResponse) or method == "astream_chat":
        return response, [token async for token in response.async_response_gen()]
    if isinstance(response, StreamingResponse) or method == "stream_chat":
        return response, list(response.response_gen)
    return response, [str(response)]


def everything_in(value):
    """Every string that can be reached from `value`, hidden fields included."""
    found, seen, waiting = [], set(), [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            found.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, dict):
                waiting += [*item, *item.values()]
            elif isinstance(item, list | tuple | set):
                waiting += item
            elif isinstance(item, BaseModel):
                waiting += [vars(item), item.__pydantic_private__]
            elif isinstance(item, BaseException):
                waiting += [str(item), vars(item), item.__cause__, item.__context__]
            elif dataclasses.is_dataclass(item):
                waiting += [getattr(item, field.name) for field in dataclasses.fields(item)]
    return "\n".join(found)


def evidence(judge, index=-1):
    return [passage.text for passage in judge.cases[index].pack.passages]


class FunctionEngine(CustomQueryEngine):
    """A custom engine that answers with a function of the question."""

    answer: Any

    def custom_query(self, query_str):
        return self.answer(query_str)
