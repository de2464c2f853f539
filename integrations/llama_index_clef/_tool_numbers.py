"""The numbers in a tool's output. Every tool counts from 1, while an agent's turn has one sequence."""

import re
from collections.abc import Callable
from typing import TypeAlias

from clef_judge import Passage
from clef_judge.adapters import find_markers

Finder: TypeAlias = Callable[[str], list[tuple[int, int]]]
"""Gives the spans of a text that hold passages' numbers."""

_LABEL = re.compile(r"^(?:\[[1-9][0-9]{0,2}\] ?|Source [1-9][0-9]{0,2}:\s)", re.MULTILINE)
_NUMBER = re.compile(r"[0-9]+")


def in_labels(text: str) -> list[tuple[int, int]]:
    return [label.span() for label in _LABEL.finditer(text)]


def in_citations(text: str) -> list[tuple[int, int]]:
    return [(marker.start, marker.end) for marker in find_markers(text, ())]


def split_numbered(text: str, name: str | None, first: int = 1) -> list[Passage]:
    """The passages that `text` lists under `first` and the numbers after it, or none if it lists none."""
    labels: list[re.Match[str]] = []
    for label in _LABEL.finditer(text):
        if _NUMBER.findall(label[0]) == [str(first + len(labels))]:
            labels.append(label)
    if not labels:
        return []
    ends = [label.start() for label in labels[1:]] + [len(text)]
    texts = [text[label.end() : end] for label, end in zip(labels, ends, strict=True)]
    texts[0] = text[: labels[0].start()] + texts[0]
    return [Passage(each.strip(), name) for each in texts]


def shifted(text: str, where: Finder, count: int, offset: int) -> str:
    """`text` with `offset` added to each number from 1 to `count` that `where` finds."""

    def shift(number: re.Match[str]) -> str:
        return str(int(number[0]) + offset) if 1 <= int(number[0]) <= count else number[0]

    parts, at = [], 0
    for start, end in where(text):
        parts += [text[at:start], _NUMBER.sub(shift, text[start:end])]
        at = end
    return "".join([*parts, text[at:]])
