"""The LangChain half of `clef-judge demo`: an LCEL chain whose model is scripted."""

from collections.abc import Callable

from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableParallel, RunnablePassthrough

from clef_judge import Gate, Passage
from langchain_clef._runnable import ClefJudgeRunnable


def ask(gate: Gate, search: Callable[[str], list[Passage]], question: str, drafts: list[str]) -> str:
    class Policies(BaseRetriever):
        def _get_relevant_documents(self, query: str, *, run_manager: object) -> list[Document]:
            return [Document(passage.text, id=passage.id) for passage in search(query)]

    def numbered(documents: list[Document]) -> str:
        return "\n".join(
            f"[{number}] {document.page_content}" for number, document in enumerate(documents, 1)
        )

    chain = (
        RunnableParallel(context=Policies() | numbered, question=RunnablePassthrough())
        | ChatPromptTemplate([("system", "Answer from these policies:\n{context}"), ("human", "{question}")])
        | FakeListChatModel(responses=drafts)
        | StrOutputParser()
    )
    return str(ClefJudgeRunnable(chain, gate=gate).invoke(question))
