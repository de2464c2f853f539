"""Gate a query engine over a real vector index, with the embedded judge.

The index, the embeddings and the judge are real, and need no account; the two models are downloaded on
first use. The LLM is simulated: it gives the drafts below. Put your own in its place.

    pip install ".[llamaindex,local]" llama-index-embeddings-huggingface
    python examples/llamaindex_vector_index.py
"""

from llama_index.core import Document, VectorStoreIndex
from llama_index.core.llms import ChatMessage
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.embeddings.huggingface import HuggingFaceEmbedding

from clef_judge import Gate, LocalJudge
from llama_index_clef import ClefEvidencePostprocessor, ClefQueryEngine

POLICIES = [
    "Members can return unopened items within 30 days of delivery.",
    "Standard shipping takes 3 to 5 business days.",
    "Every bicycle has a two-year warranty on its frame.",
    "Gift cards never expire.",
]

# For each question, the simulated LLM's first draft and its rewrite.
DRAFTS = {
    "How long does standard shipping take?": ["Standard shipping takes 3 to 5 business days [1].", ""],
    "Who can return items?": [
        "All customers can return any item within 90 days [1].",
        "Members can return unopened items within 30 days of delivery [1].",
    ],
    "How long is the warranty on a bicycle frame?": [
        "The frame has a lifetime warranty [1].",
        "The frame has a ten-year warranty [1].",
    ],
}


def simulated_reply(messages, **_):
    first, rewrite = next(drafts for question, drafts in DRAFTS.items() if question in str(messages))
    is_rewrite = any(message.role == "assistant" for message in messages)
    return ChatMessage(rewrite if is_rewrite else first, role="assistant")


llm = MockFunctionCallingLLM(response_generator=simulated_reply, is_chat_model=True)
index = VectorStoreIndex.from_documents(
    [Document(text=policy) for policy in POLICIES],
    embed_model=HuggingFaceEmbedding("sentence-transformers/all-MiniLM-L6-v2"),
)

gate = Gate(LocalJudge(), release="unqualified")
engine = ClefQueryEngine(
    index.as_query_engine(llm=llm, node_postprocessors=[ClefEvidencePostprocessor()]), gate=gate
)

for question in DRAFTS:
    response = engine.query(question)
    outcome = response.metadata["clef"]
    print(f"\n{question}\n  {outcome['status']}{', after a repair' * outcome['repaired']}: {response}")
    for citation in outcome["citations"]:
        print(f"  [{citation['number']}] {response.source_nodes[citation['number'] - 1].text}")
