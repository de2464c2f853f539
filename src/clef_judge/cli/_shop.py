"""A shop's policy documents, and questions with drafts written as examples."""

import re
from importlib.resources import files
from typing import NamedTuple

from clef_judge._evidence import Passage


class Scene(NamedTuple):
    question: str
    drafts: list[str]
    """What the scripted writer says first, and what it says if it is asked to repair that."""


SCENES = [
    Scene(
        "How long does standard shipping take?",
        ["Standard shipping takes 3 to 5 business days [1]. It is free on orders over $50 [1]."],
    ),
    Scene(
        "Who can return items?",
        [
            "All customers can return any item [1]. Refunds go to the original payment method [1].",
            "Members may return unopened items within 30 days of delivery [1]. "
            "Refunds go to the original payment method [1].",
        ],
    ),
    Scene(
        "Does the warranty cover water damage?",
        [
            "The warranty covers water damage [1]. Kitchen appliances have a five-year warranty [1].",
            "The warranty covers water damage for two years [1].",
        ],
    ),
]


def search(question: str) -> list[Passage]:
    """The two documents that share the most words with `question`, best first."""
    paths = sorted((files("clef_judge.cli") / "policies").iterdir(), key=lambda path: path.name)
    documents = [Passage(path.read_text(encoding="utf-8").strip(), id=path.name) for path in paths]
    return sorted(documents, key=lambda document: -len(_words(question) & _words(document.text)))[:2]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))
