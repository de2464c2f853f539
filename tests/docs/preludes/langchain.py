"""Names that docs/langchain.md takes as given."""

from tests.langchain.shop import llm, rag_chain, retriever, search  # noqa: F401
