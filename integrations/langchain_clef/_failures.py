"""Re-raise a chain's exceptions without the draft that they may quote."""

from typing import Any

from clef_judge import ClefError, InputError
from clef_judge.adapters import Flow, Step
from langchain_clef._capture import Capture
from langchain_clef._messages import IDENTIFIER

# What retry policies and alerts read.
_KEPT = ("status_code", "code", "errno", "retry_after", "request_id", "is_retryable")
_HOLD_A_REPLY = ("raw_message", "completion", "llm_output", "ai_message")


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
        cleaned = _without_text(error)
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
    if capture.has_written or any(map(_may_quote_a_reply, capture.model_errors)):
        return False
    return hears_writer or from_model


def _may_quote_a_reply(error: BaseException) -> bool:
    """Providers quote a reply that was refused, cut off or did not parse."""
    return (
        isinstance(error, ValueError)
        or getattr(error, "status_code", None) in (400, 422)
        or any(getattr(error, name, None) is not None for name in _HOLD_A_REPLY)
    )


def _without_text(error: Exception) -> Exception:
    message = (
        f"The chain raised {type(error).__name__}. Its message is withheld because it may quote an "
        "unverified draft; LangSmith and handlers named in tracers= have it."
    )
    attributes: dict[str, Any] = dict.fromkeys(vars(error))
    attributes.pop("__notes__", None)
    if "message" in attributes:
        attributes["message"] = message
    for name in _KEPT:
        value = vars(error).get(name)
        if isinstance(value, int | float) or (isinstance(value, str) and IDENTIFIER.fullmatch(value)):
            attributes[name] = value
    # The nearest class that can be made, and printed, without its constructor's arguments.
    for kind in type(error).__mro__:
        if not issubclass(kind, Exception):
            continue
        try:
            cleaned = kind.__new__(kind)
            cleaned.args = (message,)
            vars(cleaned).update(attributes)
            str(cleaned), repr(cleaned)
        except Exception:
            continue
        return cleaned.with_traceback(error.__traceback__)
    return RuntimeError(message)
