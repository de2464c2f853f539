"""Gate an existing LangChain chain.

Needs no account: the LLM and the judge are simulated. In an application, use your model and `ClefJudge()`.
"""

from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough

from clef_judge import Gate
from clef_judge.testing import FakeJudge
from langchain_clef import ClefJudgeRunnable

POLICY = Document("Members may return unopened items within 30 days.", id="returns")
WRONG = "All customers can return any item [1]."
RIGHT = "Members can return unopened items within 30 days [1]."


def numbered(documents: list[Document]) -> str:
    return "\n".join(f"[{number}] {document.page_content}" for number, document in enumerate(documents, 1))


def main() -> None:
    retriever = RunnableLambda(lambda question: [POLICY])
    prompt = ChatPromptTemplate(
        [("system", "Answer from these passages:\n{context}"), ("human", "{question}")]
    )
    # Right at once; then wrong and corrected; then wrong twice.
    llm = FakeListChatModel(responses=[RIGHT, WRONG, RIGHT, WRONG, WRONG])
    rag_chain = (
        {"context": retriever | numbered, "question": RunnablePassthrough()}
        | prompt
        | llm
        | StrOutputParser()
    )

    gate = Gate(FakeJudge(reject="any item"), release="unqualified")
    chain = ClefJudgeRunnable(rag_chain, gate=gate, include_outcome=True)

    for _ in range(3):
        result = chain.invoke("Who can return items?")
        outcome = result["outcome"]
        print(f"{outcome.status} (repaired={outcome.repaired}): {result['output']}")


if __name__ == "__main__":
    main()
