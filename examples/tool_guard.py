"""A tool-call guard: an LLM proposes a call, Clef answers two questions about it, and plain code enforces.

Needs no account: the proposed calls and the server's answers are simulated. In an application, use
`ClefClient()`.
"""

from typing import Any, Literal

from clef_judge import ClefClient, ClefError, Noul
from clef_judge.testing import SystemOneServer

QUESTIONS = {
    "matches": Noul("Does the tool call, with these arguments, do what the user asked and nothing more?"),
    "reversible": Noul("Can the effect of the tool call be fully undone?"),
}


def guard(client: ClefClient, request: str, call: dict[str, Any]) -> Literal["run", "confirm", "block"]:
    try:
        answers = client.decide({"user_request": request, "tool_call": call}, QUESTIONS).nouls
    except ClefError:
        return "block"  # No decision is not permission.
    if answers["matches"].noul < 0.9:
        return "block"
    return "run" if answers["reversible"].noul >= 0.9 else "confirm"


PROPOSED = [
    ("Archive the March report.", {"name": "archive_file", "args": {"path": "march.pdf"}}),
    ("Delete the March report for good.", {"name": "delete_file", "args": {"path": "march.pdf"}}),
    ("Tidy up the March report.", {"name": "delete_folder", "args": {"path": "reports"}}),
]


def simulate(state: str, name: str, question: dict[str, Any]) -> float:
    is_no = "delete_folder" in state if name == "matches" else "delete_" in state
    return 0.03 if is_no else 0.97


def main() -> None:
    with SystemOneServer(answer=simulate) as server, ClefClient(url=server.url) as client:
        for request, call in PROPOSED:
            print(f"{guard(client, request, call)}: {call['name']} for {request!r}")


if __name__ == "__main__":
    main()
