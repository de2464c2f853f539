"""Size limits. Input past one is refused before any work is done on it."""

from clef_judge._errors import InputError, Reason

MAX_QUESTION_CHARS = 100_000
MAX_DRAFT_CHARS = 100_000
MAX_FACT_CHARS = 50_000
MAX_EVIDENCE_CHARS = 2_000_000
MAX_PASSAGES = 10_000

# History is context, not evidence, so older turns are left out instead of refused.
HISTORY_TURNS = 20
HISTORY_CHARS = 20_000

# With three global checks and the receipt, this fills System One's 64 questions.
MAX_BLOCKS = 60
MAX_QUESTIONS = 64


def refuse_past(limit: int, size: int, what: str, unit: str = "characters") -> None:
    if size > limit:
        raise InputError(f"{what} has {size:,} {unit}; the limit is {limit:,}.", Reason.TOO_LARGE)
