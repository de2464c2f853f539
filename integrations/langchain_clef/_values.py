"""Copy and compare the values that pass between a chain's steps."""

from typing import Any


def detached(value: Any, depth: int = 3) -> Any:
    """`value` with its own dicts and lists, which edits to the original do not reach."""
    if depth and type(value) is dict:
        return {key: detached(item, depth - 1) for key, item in value.items()}
    return [detached(item, depth - 1) for item in value] if depth and type(value) is list else value


def equal(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except Exception:  # Arrays have no truth value.
        return False
