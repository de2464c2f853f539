"""Pass on a framework's or a provider's exception without the draft that it may quote."""

import re
from contextlib import suppress
from typing import Any

# What retry policies and alerts read, if it is a plain identifier.
_KEPT = ("code", "request_id")
_IDENTIFIER = re.compile(r"[\w.:/-]{1,100}", re.ASCII)
_HOLD_A_REPLY = ("raw_message", "completion", "llm_output", "ai_message")


def may_quote_a_reply(error: BaseException) -> bool:
    """Whether a model's own error may hold what it wrote, as when that was refused or did not parse."""
    return (
        isinstance(error, ValueError)
        or getattr(error, "status_code", None) in (400, 422)
        or any(getattr(error, name, None) is not None for name in _HOLD_A_REPLY)
    )


def without_text(error: Exception) -> Exception:
    """An error of the same type and traceback that keeps only its numbers and identifiers."""
    message = (
        f"{type(error).__name__} was raised behind the gate. Its message is withheld because it may quote "
        "an unverified draft; your tracers have it."
    )
    attributes: dict[str, Any] = {}
    for name, value in vars(error).items():
        is_identifier = name in _KEPT and isinstance(value, str) and _IDENTIFIER.fullmatch(value)
        attributes[name] = value if isinstance(value, int | float) or is_identifier else None
    attributes.pop("__notes__", None)
    if "message" in attributes:
        attributes["message"] = message
    # The nearest class that can be made, and printed, without its constructor's arguments.
    for kind in type(error).__mro__:
        if issubclass(kind, Exception):
            with suppress(Exception):
                cleaned = kind.__new__(kind)
                cleaned.args = (message,)
                vars(cleaned).update(attributes)
                if str(cleaned) and repr(cleaned):
                    return cleaned.with_traceback(error.__traceback__)
    return Exception(message)
