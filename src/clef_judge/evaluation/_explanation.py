"""What `qualify` says about its result."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from clef_judge._policy import Policy
from clef_judge.evaluation._certify import Sample, certify, flawless_rows_needed, groups_needed, lowest_risk
from clef_judge.evaluation._trial import Trial


def guarantee(policy: Policy, name: str, sample: Sample) -> Iterator[str]:
    rows, groups = policy.figures["rows"], policy.figures["groups"]
    yield (
        f"Qualified at threshold {policy.threshold:.4g}. With {_percent(policy.confidence)} confidence, "
        f"at most {_percent(policy.max_risk)} of released answers are ungrounded, on traffic like {name}."
    )
    for key, label in (("first_drafts", "First drafts"), ("with_repair", "With repair")):
        if counts := policy.figures.get(key):
            released, ungrounded = counts["released"], counts["ungrounded"]
            drawn = (
                f" The bound rests on one row from each of {groups:,} groups: "
                f"{counts['drawn_released']:,} released, {counts['drawn_ungrounded']:,} ungrounded."
            )
            yield (
                f"{label}: {released:,} of {rows:,} rows released ({released / rows:.1%}), {ungrounded:,} of "
                f"them ungrounded ({ungrounded / released:.1%}).{drawn if groups < rows else ''}"
            )
    if len(set(Counter(sample.groups.tolist()).values())) > 1:
        yield (
            "The groups differ in size, and the bound counts each group once. Over all answers, the share "
            "could be higher if large groups that are rare, and absent here, are much worse."
        )
    yield (
        "The guarantee is about that share, not any one answer. It holds only if the rows are a random "
        "sample of your traffic, and ends when the questions, documents, prompt or writer change."
    )


def shortfall(sample: Sample, max_risk: float, confidence: float) -> tuple[int | None, list[str]]:
    """About how many more labels are needed, if more would do, and the paragraphs that say so."""
    rows, groups = len(sample.groups), len(sample.drawn)
    grouped, apart = (f" in {groups:,} groups", ", each in a new group") if groups < rows else ("", "")
    more, least = None, flawless_rows_needed(max_risk, 1 - confidence)
    if needed := groups_needed(sample, max_risk, confidence):
        step = max(10, 10 ** (len(str(needed - groups)) - 2))
        more = math.ceil((needed - groups) / step) * step
        advice = f"About {more:,} more labels are needed{apart}, if they look like these."
    elif (lowest := lowest_risk(sample)) is None:
        advice = "The gate releases none of them. `clef-judge eval` shows which checks fail."
    else:
        advice = f"Even at its best threshold, {lowest:.1%} of what the gate releases here is ungrounded. "
        if groups < least:
            more = least - groups
            advice += f"At least {more:,} more labels are needed{apart}, and that is for a flawless gate."
        else:
            advice += "More labels like these would not help: improve the writer or the judge."
    paragraphs = [
        f"Not qualified. {rows:,} labels{grouped} cannot show, at {_percent(confidence)} confidence, "
        f"that at most {_percent(max_risk)} of released answers are ungrounded.",
        advice,
    ]
    for percent in range(math.floor(max_risk * 100) + 1, 51):
        if certify(sample, percent / 100, confidence) is not None:
            return more, [*paragraphs, f"These labels can certify --max-risk {percent / 100:g}."]
    return more, paragraphs


def caveats(trials: Sequence[Trial], synthetic: int) -> Iterator[str]:
    if synthetic:
        yield f"Synthetic rows left out: {synthetic:,}."
    if failed := [trial for trial in trials if trial.error_may_pass]:
        yield (
            f"Rows that the judge failed on: {len(failed):,}. They count at their worst; run again to retry "
            f"only those. {failed[0].example.id}: {failed[0].error_message}"
        )
    sources = [(t.example.question, repr(t.example.evidence)) for t in trials if not t.example.group]
    if repeats := len(sources) - len(set(sources)):
        yield (
            f"Rows with no group that repeat another's question and evidence: {repeats:,}. They count as "
            "independent. Unless each is its own draw from your traffic, give them a group and qualify again."
        )


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
