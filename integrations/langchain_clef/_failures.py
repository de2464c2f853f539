"""Re-raise a chain's exceptions without the draft that they may quote."""

from typing import Any

from clef_judge import ClefError, InputError
from clef_judge.adapters import Flow, Step, may_quote_a_reply, without_text
from langchain_clef._capture import Capture


def guarded(
    step: Step, capture: Capture, *, hears_writer: bool = True, signals: tuple[type[Exception], ...] = ()
) -> Flow[Any]:
    """Perform `step`. What it raises keeps its type and traceback, and its message unless a draft exists.

    Args:
        hears_writer: Whether `capture` is sure to hear the model that drafts.
        signals: Exceptions that the caller handles or that are control flow. They pass untouched.
    """
    try:
        return (yield step)
    except signals:
        raise
    except Exception as error:
        if _is_free_of_drafts(error, capture, hears_writer):
            raise
        cleaned = without_text(error)
    raise cleaned  # Out here, so that the original is not its `__context__`.


def as_failure(error: Exception) -> ClefError:
    """What to end a run with when its input or output could not be read."""
    if isinstance(error, ClefError):
        return error
    return InputError(f"Reading the question, evidence or answer raised {type(error).__name__}.")


def _is_free_of_drafts(error: Exception, capture: Capture, hears_writer: bool) -> bool:
    if error in capture.retriever_errors and not capture.document_lists:
        return True
    from_model = error in capture.model_errors
    if from_model and getattr(error, "status_code", None) in (401, 403, 429):
        return True
    if capture.has_written or any(map(may_quote_a_reply, capture.model_errors)):
        return False
    return hears_writer or from_model
