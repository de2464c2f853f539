"""The numbers in a tool's output. Every tool counts from 1, while an agent's turn has one sequence."""

import re

from clef_judge import Passage

LABELS = re.compile(r"^(?:\[[1-9][0-9]{0,2}\] ?|Source [1-9][0-9]{0,2}:\s)", re.MULTILINE)
"""How a list of passages numbers them."""
CITATIONS = re.compile(r"`[^`]*+`|[\[【](?:(?:source ?)?[0-9]{1,3}[,，、]? ?)++[\]】]", re.IGNORECASE)
"""How an answer cites them. Code is matched only to be passed over."""

_NUMBER = re.compile(r"[0-9]+")


def split_numbered(text: str, name: str | None, first: int = 1) -> list[Passage]:
    """The passages that `text` lists under `first` and the numbers after it, or none if it lists none."""
    labels: list[re.Match[str]] = []
    for label in LABELS.finditer(text):
        if _NUMBER.findall(label[0]) == [str(first + len(labels))]:
            labels.append(label)
    if not labels:
        return []
    ends = [label.start() for label in labels[1:]] + [len(text)]
    texts = [text[label.end() : end] for label, end in zip(labels, ends, strict=True)]
    texts[0] = text[: labels[0].start()] + texts[0]
    return [Passage(each.strip(), name) for each in texts]


def shifted(text: str, where: re.Pattern[str], count: int, offset: int) -> str:
    """`text` with `offset` added to each number from 1 to `count` that `where` matches."""

    def shift(number: re.Match[str]) -> str:
        return str(int(number[0]) + offset) if 1 <= int(number[0]) <= count else number[0]

    return where.sub(lambda found: found[0] if found[0][0] == "`" else _NUMBER.sub(shift, found[0]), text)
