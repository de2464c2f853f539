"""A gate's options, validated once."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import iscoroutinefunction
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from clef_judge._budget import Budget, Ledger, is_positive
from clef_judge._errors import ConfigError
from clef_judge._judge import Judge
from clef_judge._outcome import Outcome
from clef_judge._policy import Policy

if TYPE_CHECKING:
    from clef_judge.store import Store

Mode: TypeAlias = Literal["policy", "unqualified", "shadow", "observe"]
Repair: TypeAlias = Literal["rewrite", "prune", "off"]

RELEASE_CHOICES = (
    "'unqualified' (release what passes, to start with), 'observe' (serve every answer and record verdicts), "
    "'shadow' (release nothing and record), or a Policy or its path (from `clef-judge qualify`)"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    judge: Judge
    mode: Mode | None
    policy: Policy | None
    repair: Repair
    """The repair that really runs: a mode or a policy can turn it off."""
    deadline: float
    budget: Budget | None
    store: "Store | None"
    ledger: Ledger | None
    """Where the budget and rate limit are shared, if anywhere."""
    require_citations: bool
    fingerprint: Mapping[str, object]
    on_outcome: Callable[[Outcome], object] | None
    on_error: Literal["return", "raise"]
    notice: Callable[[Outcome], str] | None
    sample_rate: float


def read_release(release: object) -> tuple[Mode | None, Policy | None]:
    match release:
        case None:
            return None, None
        case "unqualified" | "shadow" | "observe":
            return release, None
        case Policy():
            return "policy", release
        case os.PathLike():
            return "policy", Policy.load(release)
        case str() if Path(release).suffix or Path(release).is_file():
            return "policy", Policy.load(release)
    raise ConfigError(f"release must be {RELEASE_CHOICES}.")


def ensure(condition: bool, message: str) -> None:
    if not condition:
        raise ConfigError(message)


def ensure_positive(**values: object) -> None:
    for name, value in values.items():
        ensure(is_positive(value), f"{name} must be a positive number.")


def ensure_plain_function(**hooks: object) -> None:
    for name, hook in hooks.items():
        ensure(
            hook is None or (callable(hook) and not iscoroutinefunction(hook)),
            f"{name} must be a plain function of the outcome, not an async one.",
        )
