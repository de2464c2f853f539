"""Re-raise an engine's error without its text, which may quote a draft."""

from contextlib import suppress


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
