"""Turns labelled answers into a release policy, or says why they are not enough."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from clef_judge._budget import is_positive
from clef_judge._errors import InputError
from clef_judge._gate import Gate
from clef_judge._policy import Policy
from clef_judge._settings import Repair, ensure
from clef_judge._verdict import MIN_THRESHOLD
from clef_judge.evaluation import _explanation as explain
from clef_judge.evaluation._certify import NEVER, Outcomes, Sample, certify
from clef_judge.evaluation._labels import group_numbers, lottery, read_labels
from clef_judge.evaluation._replay import Watcher, replay
from clef_judge.evaluation._trial import Trial

# What is not known is taken at its worst: a bad answer that every threshold releases.
_WORST = (1.0, True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Qualification:
    policy: Policy | None
    """`None` if the labels cannot show that the risk is that low."""
    more_labels: int | None
    """Without a policy, about how many more independent labels are needed, if more of the same would do."""
    explanation: tuple[str, ...]
    """Paragraphs that say what is guaranteed, or why nothing is."""


def qualify(
    gate: Gate,
    data: str | os.PathLike[str],
    *,
    max_risk: float,
    confidence: float = 0.95,
    expires_in: timedelta | None = None,
    repair: Repair | None = None,
    concurrency: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    rejudge: bool = False,
    watcher: Watcher | None = None,
) -> Qualification:
    """Find the threshold that releases the most while at most `max_risk` of that is ungrounded.

    The policy is valid for gates with `gate`'s fingerprint, on traffic like the rows of `data`.
    The errors and the other arguments are those of `evaluate`.

    Args:
        confidence: At least this share of samples give a true guarantee, or none.
        expires_in: How long the policy lasts. By default it does not expire.
        repair: The repair to cover, counting any repaired answer without a label as ungrounded.
            By default the file's repair is covered if every repaired answer that matters is labelled.
    """
    ensure(is_positive(max_risk) and 1e-6 <= max_risk < 1, "max_risk must be a share: 0.05 is 5%.")
    ensure(is_positive(confidence) and 0.5 <= confidence < 1, "confidence must be from 0.5 to under 1.")
    ensure(
        expires_in is None or (isinstance(expires_in, timedelta) and expires_in > timedelta(0)),
        "expires_in must be a positive timedelta.",
    )
    labels = read_labels(data)
    examples = [example for example in labels.examples if not example.synthetic]
    if not examples:
        raise InputError(f"{os.fspath(data)}: every row is synthetic, and those never count.")
    replayed = repair or labels.repair
    trials = replay(
        gate,
        examples,
        repair=replayed,
        concurrency=concurrency,
        cache=cache,
        rejudge=rejudge,
        watcher=watcher,
    )

    covered, about_repair = _repair_to_cover(trials, replayed, is_asked_for=repair is not None)
    settings = {"first_drafts": _outcomes(trials, "off")}
    if covered != "off":  # A gate may turn its repair off, so the bound must hold both ways.
        settings["with_repair"] = _outcomes(trials, covered)
    sample = Sample.draw(
        list(settings.values()),
        np.array(group_numbers(examples)),
        np.array(lottery(examples, 0)),
        max(MIN_THRESHOLD, gate.judge.threshold),
    )
    caveats = list(explain.caveats(trials, len(labels.examples) - len(examples)))
    if (threshold := certify(sample, max_risk, confidence)) is None:
        more, reasons = explain.shortfall(sample, max_risk, confidence)
        if covered != "off":
            reasons.append(f"{about_repair} With --repair off, only first drafts need to qualify.")
        return Qualification(policy=None, more_labels=more, explanation=(*reasons, *caveats))

    now = datetime.now(UTC).replace(microsecond=0)
    policy = Policy(
        threshold=threshold,
        max_risk=max_risk,
        confidence=confidence,
        covers_repair=None if covered == "off" else covered,
        fingerprint=dict(gate.fingerprint),
        data_sha256=labels.sha256,
        figures={
            "rows": len(examples),
            "groups": len(sample.drawn),
            "errors": sum(trial.error is not None for trial in trials),
            **{name: _counts(outcomes, sample, threshold) for name, outcomes in settings.items()},
        },
        created_at=now,
        expires_at=now + expires_in if expires_in else None,
    )
    explanation = (*explain.guarantee(policy, labels.name, sample), about_repair, *caveats)
    return Qualification(policy=policy, more_labels=None, explanation=explanation)


def _repair_to_cover(trials: Sequence[Trial], repair: Repair, *, is_asked_for: bool) -> tuple[Repair, str]:
    """Decided by which labels exist, not by what they say: taking the better result voids the bound."""
    unknown = [trial for trial in trials if _repair_is_unknown(trial, repair)]
    if repair == "off":
        cause = "repair is off" if is_asked_for else "the rows name no repair, or more than one"
    elif not any(trial.repair_label is not None for trial in trials):
        cause = "the sample holds none with a label"
    elif unknown and not is_asked_for:
        cause = (
            f"{len(unknown):,} of them lack a text or a label, the first in {unknown[0].example.id} "
            f"(--repair {repair} counts those as ungrounded)"
        )
    else:
        worst = (
            f" Those that lack a text or a label ({len(unknown):,}) count as ungrounded." if unknown else ""
        )
        return repair, f"The bound is tested with repair={repair!r} and with repair off.{worst}"
    return "off", (
        f"Repaired answers are not covered, because {cause}. Under this policy the gate abstains instead of "
        "repairing. To cover them, label an export of release='shadow' runs."
    )


def _repair_is_unknown(trial: Trial, repair: Repair) -> bool:
    if repair == "rewrite" and trial.lacks_rewrite:
        return True
    return trial.passed_after_repair and trial.repair_label is None


def _outcomes(trials: Sequence[Trial], repair: Repair) -> Outcomes:
    scores, bad = zip(*(_outcome(trial, repair) for trial in trials), strict=True)
    return Outcomes(np.array(scores), np.array(bad))


def _outcome(trial: Trial, repair: Repair) -> tuple[float, bool]:
    """The score of the answer that a live gate would put to the threshold, and whether it is bad."""
    bad = not trial.example.grounded
    if trial.verdict is None:
        # Live, it might be judged, and then released or repaired.
        return _WORST if trial.error_may_pass and (bad or repair != "off") else (NEVER, bad)
    if trial.claims_nothing:
        return NEVER, bad
    if trial.passed:
        return trial.verdict.score, bad
    if repair == "off":
        return NEVER, bad
    if (second := trial.repaired_verdict) is not None:
        return second.score if second.passed else NEVER, trial.repair_label is not True
    unjudged = trial.error_may_pass and trial.repair_label is not True
    return _WORST if unjudged or (repair == "rewrite" and trial.lacks_rewrite) else (NEVER, bad)


def _counts(outcomes: Outcomes, sample: Sample, threshold: float) -> dict[str, Any]:
    released = outcomes.scores >= threshold
    bad = released & outcomes.bad
    return {
        "released": int(released.sum()),
        "ungrounded": int(bad.sum()),
        "drawn_released": int(released[sample.drawn].sum()),
        "drawn_ungrounded": int(bad[sample.drawn].sum()),
    }
