"""A qualified release policy: a threshold, the evidence for it, and the gate that it is valid for."""

import json
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from clef_judge._errors import ConfigError


class Policy(BaseModel):
    """Written by `clef-judge qualify`, and given to a gate as `release=`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    format: Literal[1] = 1
    threshold: float = Field(ge=0.5, le=1)
    """An answer is released only if its verdict's score is at least this."""
    max_risk: float = Field(gt=0, lt=1)
    confidence: float = Field(gt=0, lt=1)
    covers_repair: Literal["rewrite", "prune"] | None = None
    """The kind of repair whose answers were in the sample. With `None`, the gate does not repair."""
    fingerprint: dict[str, Any]
    data_sha256: str
    figures: dict[str, Any] = Field(default_factory=dict)
    created_at: AwareDatetime
    expires_at: AwareDatetime | None = None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            return cls.model_validate(json.loads(Path(path).read_bytes()))
        except OSError as error:
            raise ConfigError(f"Cannot read the policy {os.fspath(path)!r}: {error.strerror}.") from None
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc'])) or 'its content'}: {first['msg']}"
        except ValueError as error:
            problem = f"it is not JSON ({error})"
        raise ConfigError(f"{os.fspath(path)!r} is not a policy that this release can read: {problem}.")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replace `path` in one step, so that a starting gate never reads half a policy."""
        partial = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
        try:
            partial.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @property
    def seconds_left(self) -> float:
        return (
            float("inf") if self.expires_at is None else (self.expires_at - datetime.now(UTC)).total_seconds()
        )

    def ensure_valid_for(self, fingerprint: Mapping[str, object], repair: str) -> None:
        """Raise `ConfigError`, naming the field, unless the guarantee holds for such a gate."""
        again = "Run `clef-judge qualify` again with this gate's settings; the labels can be reused."
        for name in {**fingerprint, **self.fingerprint}:  # The gate's order names the judge before its parts.
            if (qualified := self.fingerprint.get(name)) != (actual := fingerprint.get(name)):
                raise ConfigError(
                    f"The policy was qualified with {name}={qualified!r}, but this gate has {actual!r}. "
                    f"{again}"
                )
        if self.covers_repair and repair not in (self.covers_repair, "off"):
            raise ConfigError(
                f"The policy was qualified with repair={self.covers_repair!r}, but this gate has {repair!r}. "
                "Use that setting or 'off'."
            )
        if self.seconds_left <= 0:
            raise ConfigError(f"The policy expired at {self.expires_at} (expires_at). {again}")
