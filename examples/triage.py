"""Support triage: the team, the urgency and the severity in one call, and plain code to route the ticket.

Needs no account: the server's answers are simulated. In an application, use `ClefClient()`.
"""

from typing import Any, NamedTuple

from clef_judge import Choice, ClefClient, ClefError, Noul, Score
from clef_judge.testing import SystemOneServer

QUESTIONS = {
    "team": Choice(
        "Which team should handle this ticket?",
        {"billing": "Charges, invoices and refunds", "technical": "Faults and outages", "other": None},
    ),
    "urgent": Noul("Does the customer need a reply within the hour?"),
    "severity": Score("How badly is the customer affected?", ["Not at all", "Hindered", "Unable to work"]),
}


class Route(NamedTuple):
    queue: str
    page_on_call: bool


def triage(client: ClefClient, ticket: str) -> Route:
    try:
        decision = client.decide(ticket, QUESTIONS)
    except ClefError:
        return Route("front desk", page_on_call=False)  # A ticket is never lost to an outage.
    team = decision.choices["team"]
    is_clear = team.choice != "other" and team.probabilities[team.choice] >= 0.8
    is_emergency = decision.nouls["urgent"].noul >= 0.7 and decision.scores["severity"].score >= 1.5
    return Route(team.choice if is_clear else "front desk", is_emergency)


SIMULATED: dict[str, dict[str, Any]] = {
    "Checkout is down and we cannot sell anything.": {"team": "technical", "urgent": 0.95, "severity": "2"},
    "Could you resend last month's invoice?": {"team": "billing", "urgent": 0.05, "severity": "0"},
    "The payment page showed something odd.": {"team": 0.55, "urgent": 0.3, "severity": "1"},
}


def main() -> None:
    server = SystemOneServer(answer=lambda ticket, name, question: SIMULATED[ticket][name])
    with server, ClefClient(url=server.url) as client:
        for ticket in SIMULATED:
            print(f"{triage(client, ticket)}: {ticket}")


if __name__ == "__main__":
    main()
