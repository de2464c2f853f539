"""Re-raise a chain's exceptions without the draft that they may quote."""

from typing import Any

from clef_judge.adapters import Flow, Step
from langchain_clef._capture import Capture
from langchain_clef._messages import IDENTIFIER

# What retry policies and alerts read.
_KEPT = ("status_code", "code", "errno", "retry_after", "request_id", "is_retryable")
_HOLD_A_REPLY = ("raw_message", "completion", "llm_output", "ai_message")


def guarded(
    step: Step, capture: Capture, *, expects_model: bool = True, signals: tuple[type[Exception], ...] = ()
) -> Flow[Any]:
    """Perform `step`. What it raises keeps its type and traceback, and its message unless a draft exists.

    Args:
        expects_model: Whether a draft would come from a model that `capture` hears.
        signals: Exceptions that are control flow, and pass untouched.
    """
    try:
        return (yield step)
    except signals:
        raise
    except Exception as error:
        if expects_model and _precedes_any_draft(error, capture):
            raise
        cleaned = _without_text(error)
    raise cleaned  # Out here, so that the original is not its `__context__`.


def _precedes_any_draft(error: Exception, capture: Capture) -> bool:
    if capture.has_written:
        return False
    return not any(map(_may_quote_a_reply, capture.model_errors))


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
