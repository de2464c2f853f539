"""Scripted models and retrievers, and the chains that the tests share."""

import json
import re
from typing import Any

from langchain_classic.chains import RetrievalQA, create_retrieval_chain
from langchain_classic.chains.combine_documents import create_stuff_documents_chain
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from pydantic import Field

from clef_judge import Gate
from clef_judge.testing import FakeJudge

QUESTION = "When did the bridge open?"
FACT = "The Orme bridge opened in 1932."
# Not a bare year, which could turn up in a run's id.
SECRET = "1899zq"
GOOD, BAD = "It opened in 1932 [1].", f"It opened in {SECRET} [1]."
NOTICE = "I can't give you a reliable answer to that from the available sources."
SYSTEM = "You are the town's guide."
USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}


class Model(BaseChatModel):
    """Gives `replies` in order, then the last for ever. A reply may be a function of the messages."""

    replies: list[Any]
    prompts: list[Any] = Field(default_factory=list)
    suffix: str = ""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tool_names=[getattr(tool, "name", None) for tool in tools])

    def _next(self, messages):
        reply = self.replies[min(len(self.prompts), len(self.replies) - 1)]
        self.prompts.append(messages)
        reply = reply(messages) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, str):
            metadata = {"model_name": "scripted-1", "finish_reason": "stop"}
            return AIMessage(reply + self.suffix, usage_metadata=USAGE, response_metadata=metadata)
        return reply.model_copy(deep=True)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self._next(messages))])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self._next(messages)
        fields = {key: value for key, value in reply if key != "type"}
        if isinstance(reply.content, str):
            for word in re.findall(r"\S+\s*", reply.content):
                yield ChatGenerationChunk(message=AIMessageChunk(word, id=reply.id))
            fields["content"] = ""
        yield ChatGenerationChunk(message=AIMessageChunk(**fields, chunk_position="last"))


class Retriever(BaseRetriever):
    documents: list[Document] = Field(default_factory=lambda: [Document(FACT, id="orme")])
    queries: list[str] = Field(default_factory=list)

    def _get_relevant_documents(self, query, *, run_manager):
        self.queries.append(query)
        return list(self.documents)


class Recorder(BaseCallbackHandler):
    """Notes every event with all its arguments."""

    def __init__(self):
        self.events = []

    def named(self, name):
        return [(args, kwargs) for event, args, kwargs in self.events if event == name]


def _record(name):
    return lambda self, *args, **kwargs: self.events.append((name, args, kwargs))


for _name in dir(BaseCallbackHandler):
    if _name.startswith("on_"):
        setattr(Recorder, _name, _record(_name))


def model(*replies, **fields):
    return Model(replies=list(replies), **fields)


def retriever(*texts):
    return Retriever(documents=[text if isinstance(text, Document) else Document(text) for text in texts])


def gate(judge=None, **options):
    return Gate(judge or FakeJudge(reject=SECRET), **{"release": "unqualified", **options})


def observing(tmp_path, judge=None, **options):
    return gate(judge, release="observe", store=f"sqlite:///{tmp_path}/runs.db", **options)


def evidence_of(gate, call=0):
    return [passage.text for passage in gate.judge.cases[call].pack.passages]


def join(documents):
    return "\n\n".join(document.page_content for document in documents)


def prompt(question="question"):
    return ChatPromptTemplate([("system", SYSTEM + "\n{context}"), ("human", f"{{{question}}}")])


def message_chain(llm, source=None, render=join):
    return {"context": (source or Retriever()) | render, "question": RunnablePassthrough()} | prompt() | llm


def text_chain(llm, source=None, render=join):
    return message_chain(llm, source, render) | StrOutputParser()


def retrieval_chain(llm, source=None):
    return create_retrieval_chain(source or Retriever(), create_stuff_documents_chain(llm, prompt("input")))


def retrieval_qa(llm, source=None, **options):
    return RetrievalQA.from_chain_type(llm, retriever=source or Retriever(), **options)


@tool
def search(query: str) -> str:
    """Search the town's archive."""
    return FACT


def calls(name="search", text="", **args):
    args = args or {"query": "bridge"}
    return AIMessage(text, tool_calls=[{"name": name, "args": args, "id": f"call-{name}"}])


def dump(value):
    """Everything in `value` as text, with what `repr` would leave out of LangChain's objects."""

    def members(item):
        if isinstance(item, BaseException):
            return [repr(item), vars(item), item.__cause__, item.__context__]
        is_data = type(item).__module__.startswith(("langchain_core.messages", "langchain_core.outputs"))
        return vars(item) if is_data else repr(item)

    return json.dumps(value, default=members, skipkeys=True, ensure_ascii=False)
