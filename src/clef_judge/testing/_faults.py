"""Ways in which the loopback server can misbehave."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    """What goes wrong with one request. Build one with a class method."""

    status: int = 200
    code: int = 0
    message: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    delay: float = 0
    read_tokens: int | None = None
    change: Callable[[dict[str, Any]], object] | None = None
    delivery: Literal["whole", "reset", "half", "drip", "endless"] = "whole"

    @classmethod
    def error(cls, status: int, code: int = 0, message: str = "Simulated failure") -> Self:
        """An error in Cloudflare's envelope."""
        return cls(status=status, code=code, message=message)

    @classmethod
    def rate_limit(cls, retry_after: float | None = None) -> Self:
        headers = {} if retry_after is None else {"retry-after": f"{retry_after:g}"}
        return cls(status=429, code=3040, message="Capacity temporarily exceeded", headers=headers)

    @classmethod
    def stall(cls, seconds: float = 3600) -> Self:
        return cls(delay=seconds)

    @classmethod
    def truncate(cls, tokens: int = 2048) -> Self:
        """Read only the start of the state, and answer as if that were all."""
        return cls(read_tokens=tokens)

    @classmethod
    def reply(cls, body: bytes, status: int = 200, headers: Mapping[str, str] | None = None) -> Self:
        """Exactly these bytes."""
        return cls(body=body, status=status, headers=headers or {})

    @classmethod
    def edit(cls, change: Callable[[dict[str, Any]], object]) -> Self:
        """A reply that `change` has altered in place. It is given `{"model", "answers", "usage"}`."""
        return cls(change=change)

    @classmethod
    def half_json(cls) -> Self:
        """A complete HTTP reply that holds half of the JSON."""
        return cls(delivery="half")

    @classmethod
    def reset(cls) -> Self:
        return cls(delivery="reset")

    @classmethod
    def drip(cls) -> Self:
        """A valid reply, headers and all, at 50 bytes a second."""
        return cls(delivery="drip")

    @classmethod
    def endless(cls) -> Self:
        """A body that never ends."""
        return cls(delivery="endless")
