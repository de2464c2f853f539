"""Refuses text that the English models cannot read, since they would pass it or miss what it says."""

import re

from clef_judge._case import Case
from clef_judge._errors import JudgeError, Reason

_LETTERS = re.compile(r"[^\W\d_]++")
_NOT_LATIN = re.compile(r"[^\W\d_a-zA-Z\u00aa-\u02ff\u1e00-\u1eff\ufb00-\ufb06]++")


def refuse_unreadable(case: Case) -> None:
    """A few foreign words, such as a name, are fine: in a draft they must then match the evidence exactly."""
    passages = [passage.text for passage in case.pack.passages]
    _refuse("The question", case.pack.question)
    for block in case.blocks:
        _refuse("The draft", block.claim)
    if case.kind != "turn":
        _refuse("The evidence", " ".join(passages))
        for number, text in enumerate(passages, 1):
            _refuse(f"Passage {number}", text, tolerated=24)


def foreign_words(text: str) -> list[str]:
    """Runs of letters in other scripts. A lone one is a symbol, like the Greek letter in a unit."""
    return [run for run in _NOT_LATIN.findall(text) if len(run) > 1]


def _refuse(what: str, text: str, tolerated: int = 0) -> None:
    foreign = 0 if text.isascii() else sum(map(len, _NOT_LATIN.findall(text)))
    if foreign > tolerated and foreign > 0.3 * sum(map(len, _LETTERS.findall(text))):
        raise JudgeError(
            f"{what} is in a script that LocalJudge cannot read: its models are English. "
            "Use ClefJudge for other languages.",
            Reason.UNSUPPORTED_LANGUAGE,
        )
