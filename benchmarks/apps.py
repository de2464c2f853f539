"""One small RAG application for each interface, gated or not. Retrieval and the LLM are instant."""

import re
from collections.abc import Callable
from typing import NamedTuple

from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from llama_index.core import Settings, retrievers
from llama_index.core.chat_engine import ContextChatEngine
from llama_index.core.llms import CompletionResponse, LLMMetadata, MockLLM
from llama_index.core.llms.callbacks import llm_completion_callback
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import NodeWithScore, TextNode

from langchain_clef import ClefJudgeMiddleware, ClefJudgeRunnable
from llama_index_clef import ClefChatEngine, ClefQueryEngine


class Script(NamedTuple):
    """Every question starts with its number, by which the retriever and the LLM find their parts."""

    row: Callable
    repair: Callable = None

    def question(self, number):
        return f"Q{number}: {self.row(number).question}"

    def evidence(self, text):
        return self.row(_number(text)).evidence

    def reply(self, prompt):
        number = _number(prompt)
        return self.repair(number) if "failed these checks" in prompt else self.row(number).answer


class App(NamedTuple):
    """Both take a question and give the text that the user sees."""

    ask: Callable
    aask: Callable
    runnable: object = None


def _number(text):
    return int(re.search(r"Q(\d+): ", text)[1])


def core(script, gate):
    def arguments(question):
        evidence = script.evidence(question)
        return {
            "question": question,
            "evidence": evidence,
            "draft": script.reply(question),
            "writer": script.reply,
        }

    async def aask(question):
        return (await gate.arun(**arguments(question))).text

    return App(lambda question: gate.run(**arguments(question)).text, aask)


def _chat_model(script):
    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **kwargs):
            return self.bind(search=True)

        def _generate(self, messages, stop=None, run_manager=None, search=False, **kwargs):
            message = AIMessage(script.reply("\n".join(message.text for message in messages)))
            if search and len(messages) == 1:
                message = AIMessage(
                    "", tool_calls=[{"name": "search", "args": {"query": messages[0].text}, "id": "1"}]
                )
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Model()


def runnable(script, gate):
    class Retriever(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [Document(text) for text in script.evidence(query)]

    context = Retriever() | (lambda documents: "\n\n".join(document.page_content for document in documents))
    prompt = ChatPromptTemplate([("system", "Answer from:\n{context}"), ("human", "{question}")])
    chain = (
        {"context": context, "question": RunnablePassthrough()}
        | prompt
        | _chat_model(script)
        | StrOutputParser()
    )
    chain = ClefJudgeRunnable(chain, gate=gate) if gate else chain
    return App(chain.invoke, chain.ainvoke, chain)


def middleware(script, gate):
    @tool
    def search(query: str) -> str:
        """Search the documents."""
        return "\n\n".join(script.evidence(query))

    agent = create_agent(
        _chat_model(script), [search], middleware=[ClefJudgeMiddleware(gate=gate)] if gate else []
    )

    async def aask(question):
        return (await agent.ainvoke({"messages": [question]}))["messages"][-1].text

    return App(lambda question: agent.invoke({"messages": [question]})["messages"][-1].text, aask)


def instant_llm(reply):
    class LLM(MockLLM):
        @property
        def metadata(self):
            return LLMMetadata(context_window=128_000, num_output=1000)

        @llm_completion_callback()
        def complete(self, prompt, formatted=False, **kwargs):
            return CompletionResponse(text=reply(prompt))

    return LLM()


def _node_retriever(script):
    class Retriever(retrievers.BaseRetriever):
        def _retrieve(self, query_bundle):
            return [
                NodeWithScore(node=TextNode(text=text)) for text in script.evidence(query_bundle.query_str)
            ]

    # As an index gives it. With a manager of its own, LlamaIndex would keep every event's id for ever.
    return Retriever(callback_manager=Settings.callback_manager)


def query_engine(script, gate):
    engine = RetrieverQueryEngine.from_args(_node_retriever(script), llm=instant_llm(script.reply))
    engine = ClefQueryEngine(engine, gate=gate) if gate else engine

    async def aask(question):
        return str(await engine.aquery(question))

    return App(lambda question: str(engine.query(question)), aask)


def chat_engine(script, gate):
    retriever, llm = _node_retriever(script), instant_llm(script.reply)

    def conversation():
        engine = ContextChatEngine.from_defaults(retriever, llm=llm)
        return ClefChatEngine(engine, gate=gate) if gate else engine

    async def aask(question):
        return str(await conversation().achat(question))

    return App(lambda question: str(conversation().chat(question)), aask)


WRAPPERS = [runnable, middleware, query_engine, chat_engine]
