"""Measures a gate on a label file."""

import os
from collections.abc import Iterator, Sequence

from clef_judge._errors import InputError
from clef_judge._gate import Gate
from clef_judge._settings import Repair, ensure, ensure_positive
from clef_judge.evaluation._figures import Figures, Variant
from clef_judge.evaluation._labels import Example, lottery, read_labels
from clef_judge.evaluation._mutations import KINDS, mutate
from clef_judge.evaluation._replay import Watcher, replay
from clef_judge.evaluation._report import Report
from clef_judge.evaluation._trial import Trial


def evaluate(
    gate: Gate,
    data: str | os.PathLike[str],
    *,
    sample: int | None = None,
    mutations: int = 0,
    seed: int = 0,
    repair: Repair | None = None,
    concurrency: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    rejudge: bool = False,
    watcher: Watcher | None = None,
) -> Report:
    """Run the labelled answers in `data` through `gate`'s checks, at its judge's own threshold.

    Args:
        sample: Use only this many rows, drawn at random.
        mutations: Also derive up to this many mutations of each kind from the grounded answers.
        seed: Decides the sample and the mutations.
        repair: Variant D's repair. By default the one that the file's runs used, or else `"prune"`.
        concurrency: How many rows are judged at once. By default 4, or 1 with `LocalJudge`.
        cache: The folder that keeps the judge's answers.
        rejudge: Forget the answers that were kept for this fingerprint.
        watcher: Hears the expected cost, then each finished row.

    Raises:
        InputError: The file cannot be read. The message names the row and the cause.
        JudgeError: The judge stopped answering. What it did answer is kept.
    """
    ensure(isinstance(mutations, int) and mutations >= 0, "mutations must be a count.")
    labels = read_labels(data)
    real = [example for example in labels.examples if not example.synthetic]
    if not real:
        raise InputError(f"{os.fspath(data)}: every row is synthetic, and those never count.")
    if sample is not None:
        ensure_positive(sample=sample)
        real = _sample(real, sample, seed)
    repair = repair or ("prune" if labels.repair == "off" else labels.repair)
    derived = mutate(real, mutations, seed)
    given = [example for example in labels.examples if example.synthetic and not example.grounded]
    trials = replay(
        gate,
        [*real, *(mutant for _, mutant in derived), *given],
        repair=repair,
        concurrency=concurrency,
        cache=cache,
        rejudge=rejudge,
        watcher=watcher,
    )
    figures, synthetic = Figures(trials[: len(real)]), trials[len(real) :]
    variants = figures.variants(repair, gate.judge.usd_per_million_tokens)
    original_passed = [*(trials[index].passed for index, _ in derived), *[False] * len(given)]
    notes = list(_notes(trials[: len(real)], variants["D"], repair))
    made = {mutant.synthetic for _, mutant in derived}
    if mutations and (unmade := [kind for kind in KINDS if kind not in made]):
        notes.append(f"No grounded answer lent itself to these mutations: {', '.join(unmade)}.")
    return Report(
        data={"name": labels.name, "sha256": labels.sha256, **figures.counts, "sample": sample, "seed": seed},
        fingerprint=dict(gate.fingerprint),
        variants=variants,
        detection=figures.detection(),
        task_scope=figures.task_scope(),
        good_rejected_by=figures.good_rejected_by(),
        synthetic=Figures(synthetic).synthetic(original_passed) if synthetic else {},
        errors=figures.errors(),
        notes=tuple(notes),
        trials=tuple(trials),
    )


def _sample(examples: Sequence[Example], size: int, seed: int) -> list[Example]:
    """A larger sample holds every smaller one, so growing it pays only for the new rows."""
    tickets = lottery(examples, seed)
    drawn = set(sorted(tickets)[:size])
    return [example for example, ticket in zip(examples, tickets, strict=True) if ticket in drawn]


def _notes(trials: Sequence[Trial], repaired: Variant, repair: Repair) -> Iterator[str]:
    if count := repaired.unlabelled_repairs:
        yield (
            f"Repairs released without a label of their own: {count:,}. "
            "They count as ungrounded, so D shows the worst case."
        )
    if repair == "rewrite" and (count := sum(trial.lacks_rewrite for trial in trials)):
        yield f"Rejected drafts with no rewrite in the file: {count:,}. In D they stay rejected."
    for reason in dict.fromkeys(trial.error for trial in trials if trial.error):
        first, *rest = (trial for trial in trials if trial.error is reason)
        yield (
            f"Rows that ended in error ({reason.value}) and count as not released: {len(rest) + 1:,}. "
            f"{first.example.id}: {first.error_message}"
            + (" Run again to retry only those." if first.error_may_pass else "")
        )
