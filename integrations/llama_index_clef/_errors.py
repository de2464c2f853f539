"""Re-raise an engine's error without its text, which may quote a draft."""

from contextlib import suppress


def may_quote_a_reply(error: Exception) -> bool:
    """Whether an LLM's own error may hold what it wrote, as when the reply was refused or did not parse."""
    return (
        isinstance(error, ValueError)
        or getattr(error, "status_code", None) in (400, 422)
        or any(getattr(error, name, None) is not None for name in ("completion", "llm_output"))
    )


def without_text(error: Exception) -> Exception:
    """An error of the same type, or of its nearest base that can be rebuilt, keeping only its numbers."""
    message = f"{type(error).__name__} in the wrapped engine. Its message may quote a draft; see your traces."
    for kind in type(error).__mro__:
        if issubclass(kind, Exception):
            with suppress(Exception):
                clean = kind.__new__(kind)
                clean.args = (message,)
                vars(clean).update(
                    {k: v if isinstance(v, int | float) else None for k, v in vars(error).items()}
                )
                if str(clean) and repr(clean):
                    return clean.with_traceback(error.__traceback__)
    return Exception(message)
