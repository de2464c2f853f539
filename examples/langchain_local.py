"""Nothing simulated: a small chat model, a vector store and `LocalJudge`, all on the CPU.

Needs the `dev` extra, and downloads three models from Hugging Face on its first run. The writer has 135
million parameters and makes things up, which gives the gate something to do.
"""

from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_huggingface import ChatHuggingFace, HuggingFaceEmbeddings, HuggingFacePipeline

from clef_judge import Gate, LocalJudge
from langchain_clef import ClefJudgeRunnable

POLICIES = [
    "Members may return unopened items within 30 days of delivery.",
    "Standard shipping costs 5 dollars and takes three working days.",
    "The shop is open from 9 am to 6 pm, Monday to Saturday.",
    "Gift cards expire two years after they are bought.",
]
QUESTIONS = [
    "How much does standard shipping cost?",
    "When do gift cards expire?",
    "Who founded the shop, and in which year?",
]


def join(documents: list[Document]) -> str:
    return "\n".join(document.page_content for document in documents)


def main() -> None:
    embeddings = HuggingFaceEmbeddings(model_name="sentence-transformers/all-MiniLM-L6-v2")
    retriever = InMemoryVectorStore.from_texts(POLICIES, embeddings).as_retriever(search_kwargs={"k": 2})
    pipeline = HuggingFacePipeline.from_model_id(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        task="text-generation",
        model_kwargs={"dtype": "float32"},
        pipeline_kwargs={"max_new_tokens": 40, "do_sample": False, "return_full_text": False},
    )
    prompt = ChatPromptTemplate(
        [
            ("system", "Answer in one sentence, from the context."),
            ("human", "Context:\n{context}\n\n{question}"),
        ]
    )
    rag_chain = (
        {"context": retriever | join, "question": RunnablePassthrough()}
        | prompt
        | ChatHuggingFace(llm=pipeline)
        | StrOutputParser()
    )

    gate = Gate(LocalJudge(), release="unqualified", deadline=300)
    chain = ClefJudgeRunnable(rag_chain, gate=gate, include_outcome=True)

    for question in QUESTIONS:
        result = chain.invoke(question)
        print(f"{question}\n  {result['outcome'].status}: {result['output']}")


if __name__ == "__main__":
    main()
