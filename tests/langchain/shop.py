"""The application that the docs pages take as given. The LLM is scripted."""

from langchain_core.tools import tool

from tests.langchain import kit

POLICY = "Members can return unopened items within 30 days of delivery."


@tool
def search(query: str) -> str:
    """Search the shop's policies."""
    return POLICY


def _reply(messages):
    has_searched = any(POLICY in message.text or message.type == "tool" for message in messages)
    return "Members can return unopened items [1]." if has_searched else kit.calls(query="returns")


llm = kit.model(_reply)
retriever = kit.retriever(POLICY)
rag_chain = kit.retrieval_chain(llm, retriever)
