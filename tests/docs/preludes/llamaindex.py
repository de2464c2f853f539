"""Names that docs/llamaindex.md takes as given. The LLM is scripted."""

from llama_index.core import Document, MockEmbedding, VectorStoreIndex

from tests.llamaindex.support import ScriptedLLM, call

POLICY = "Members can return unopened items within 30 days of delivery."


def _reply(prompt):
    return "Members can return unopened items [1]." if POLICY in prompt else call("policies", input="returns")


llm = ScriptedLLM(_reply)
index = VectorStoreIndex.from_documents([Document(text=POLICY)], embed_model=MockEmbedding(embed_dim=4))
