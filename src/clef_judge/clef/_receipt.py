"""A code on the state's last line, which a server can name only if it read that far."""

import hashlib
from dataclasses import dataclass

from clef_judge.clef._questions import Choice
from clef_judge.clef._reply import Decision
from clef_judge.clef._tokens import estimate

RECEIPT = "receipt"
# No server has been seen to cut a state shorter than 2,048 tokens.
_SAFE_TOKENS = 2000
# A guess among the four codes gives 0.25.
_MIN_PROBABILITY = 0.7


@dataclass(frozen=True, slots=True)
class Receipt:
    code: str
    question: Choice

    @classmethod
    def of(cls, state: str) -> "Receipt":
        """Derived from the state, so that no passage can foresee it and equal requests stay equal."""
        digest = hashlib.sha256(state.encode()).hexdigest()
        codes = [f"{letter}{digest[4 * index : 4 * index + 4]}" for index, letter in enumerate("kmtw")]
        criteria = {**dict.fromkeys(codes), "absent": "the last line has no code"}
        return cls(
            codes[int(digest[-1], 16) % 4], Choice("Which RECEIPT code is on the last line?", criteria)
        )

    @staticmethod
    def is_needed(state: str) -> bool:
        text = state.encode()
        return len(text) > _SAFE_TOKENS and estimate(text).high > _SAFE_TOKENS

    def stamp(self, state: str) -> str:
        return f"{state}\nRECEIPT {self.code}"

    def is_named_in(self, decision: Decision) -> bool:
        return decision.choices[RECEIPT].probabilities[self.code] >= _MIN_PROBABILITY
