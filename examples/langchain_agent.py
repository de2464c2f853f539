"""Gate an agent's final answer on its tool results.

Needs no account: the LLM and the judge are simulated. In an application, use your model and `ClefJudge()`.
"""

from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from clef_judge import Gate
from clef_judge.testing import FakeJudge
from langchain_clef import ClefJudgeMiddleware


@tool
def search_policies(query: str) -> str:
    """Search the shop's policies."""
    return "Members may return unopened items within 30 days."


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self


def main() -> None:
    model = ScriptedModel(
        responses=[
            AIMessage("Hello! How can I help?"),
            AIMessage("", tool_calls=[{"name": "search_policies", "args": {"query": "returns"}, "id": "1"}]),
            AIMessage("All customers can return any item."),
            AIMessage("Members can return unopened items within 30 days."),
        ]
    )
    gate = Gate(FakeJudge(reject="any item", no_claims="Hello"), release="unqualified")
    agent = create_agent(
        model,
        [search_policies],
        middleware=[ClefJudgeMiddleware(gate=gate, evidence_tools=[search_policies])],
        checkpointer=InMemorySaver(),
    )

    thread = {"configurable": {"thread_id": "demo"}}
    for said in ("Hi", "Who can return items?"):
        for message, _ in agent.stream({"messages": [said]}, thread, stream_mode="messages"):
            if outcome := message.response_metadata.get("clef"):
                print(f"{outcome['reason']} (repaired={outcome['repaired']}): {message.text}")


if __name__ == "__main__":
    main()
