"""The example that most tests share, and a way to call the gate in both styles."""

import asyncio
import time

import pytest

QUESTION = "When did the bridge open?"
EVIDENCE = ["The Orme bridge opened in 1932."]
GOOD = "It opened in 1932 [1]."
BAD = "It opened in 1899 [1]."
ASKED = {"question": QUESTION, "evidence": EVIDENCE}


def run_sync(gate, **arguments):
    return gate.run(**ASKED | arguments)


def run_async(gate, **arguments):
    return asyncio.run(gate.arun(**ASKED | arguments))


both_styles = pytest.mark.parametrize("run", [run_sync, run_async], ids=["sync", "async"])


class Writer:
    """Gives its drafts in turn, raising those that are exceptions, and keeps its prompts."""

    def __init__(self, *drafts):
        self.drafts, self.prompts = list(drafts), []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        if isinstance(draft := self.drafts.pop(0), BaseException):
            raise draft
        return draft


def eventually(condition, patience=20):
    """Whether `condition` comes true, for state that another thread changes."""
    end = time.monotonic() + patience
    while not condition() and time.monotonic() < end:
        time.sleep(0.01)
    return bool(condition())
