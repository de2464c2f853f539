"""The chain and the engine that the README takes as given."""

from llama_index.core import Document, MockEmbedding, VectorStoreIndex
from llama_index.core.llms import MockLLM

from tests.langchain import kit

rag_chain = kit.text_chain(kit.model(kit.GOOD))
index = VectorStoreIndex.from_documents([Document(text=kit.FACT)], embed_model=MockEmbedding(embed_dim=4))
query_engine = index.as_query_engine(llm=MockLLM())
