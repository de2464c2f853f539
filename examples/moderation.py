"""Moderation with a review band: publish what is clearly fine, remove what clearly is not, queue the rest.

Needs no account: the server's answers are simulated. In an application, use `ClefClient()`, and set the band
from posts that your moderators have labelled, since Clef's probabilities are not calibrated.
"""

from typing import Literal

from clef_judge import ClefClient, ClefError, Noul
from clef_judge.testing import SystemOneServer

RULES = {
    "harassment": Noul("Does the post insult or threaten a person?"),
    "spam": Noul("Is the post unsolicited advertising or a scam?"),
    "personal_data": Noul("Does the post reveal someone's address, phone number or payment details?"),
}
REVIEW_FROM, REMOVE_FROM = 0.2, 0.9


def moderate(client: ClefClient, post: str) -> Literal["publish", "review", "remove"]:
    try:
        worst = max(answer.noul for answer in client.decide(post, RULES).nouls.values())
    except ClefError:
        return "review"  # An unchecked post is not published.
    return "remove" if worst >= REMOVE_FROM else "review" if worst >= REVIEW_FROM else "publish"


SIMULATED = {
    "The kettle arrived early and works well.": {},
    "Only a fool would buy this kettle.": {"harassment": 0.45},
    "WIN a free phone! Send your card number today.": {"spam": 0.98},
}


def main() -> None:
    server = SystemOneServer(answer=lambda post, rule, question: SIMULATED[post].get(rule, 0.02))
    with server, ClefClient(url=server.url) as client:
        for post in SIMULATED:
            print(f"{moderate(client, post)}: {post}")


if __name__ == "__main__":
    main()
