"""Runs labelled examples through the gate itself, concurrently and through the cache."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from clef_judge._case import Assessment, Case
from clef_judge._draft import DraftLike
from clef_judge._errors import InputError, JudgeError, Reason
from clef_judge._flow import Flow, drive
from clef_judge._gate import Gate, check_flow, run_flow
from clef_judge._judge import Judge
from clef_judge._meter import Meter
from clef_judge._prompts import Prompt
from clef_judge._record import RunRecord
from clef_judge._settings import Repair, ensure, ensure_positive
from clef_judge._trace import Stage
from clef_judge._verdict import validate
from clef_judge.evaluation._cache import Cost, RulingCache
from clef_judge.evaluation._labels import Example
from clef_judge.evaluation._trial import Trial
from clef_judge.local import LocalJudge

# Every later row would end the same way.
_FATAL = (Reason.AUTHENTICATION, Reason.QUOTA_EXHAUSTED, Reason.BUDGET_EXHAUSTED, Reason.STORE_FAILED)
_MAX_FAILURES_IN_A_ROW = 10


@dataclass(frozen=True, slots=True)
class Plan:
    """What judging the first drafts will take. Each repair is one more call."""

    rows: int
    calls: int
    """For the drafts that are neither in the cache nor rejected by a structural check."""
    tokens: int
    usd: float | None


class Watcher(Protocol):
    """Hears of a replay's progress."""

    def start(self, plan: Plan) -> None:
        """Called before the judge is. It may raise, to stop the replay."""

    def advance(self) -> None:
        """Called after each row."""


def replay(
    gate: Gate,
    examples: Sequence[Example],
    *,
    repair: Repair,
    concurrency: int | None,
    cache: str | os.PathLike[str] | None,
    rejudge: bool,
    watcher: Watcher | None,
) -> list[Trial]:
    """One trial for each example, in order, with `gate`'s judge, checks, deadline and budget."""
    ensure(isinstance(gate, Gate), "gate must be a Gate, such as Gate(ClefJudge()).")
    ensure(repair in ("rewrite", "prune", "off"), "repair must be 'rewrite', 'prune', 'off' or None.")
    if concurrency is None:
        # LocalJudge takes one case at a time, so a queue would only be measured as latency.
        concurrency = 1 if isinstance(gate.judge, LocalJudge) else 4
    ensure_positive(concurrency=concurrency)
    with closing(RulingCache(cache, gate.fingerprint)) as rulings:
        if watcher:
            watcher.start(_plan(gate, examples, None if rejudge else rulings))
        if rejudge:
            rulings.clear()
        pool = ThreadPoolExecutor(concurrency, "clef-judge-eval")
        try:
            futures = [pool.submit(_run, gate, example, repair, rulings) for example in examples]
            failures = 0
            for future in as_completed(futures):
                trial = future.result()
                # A row that called no judge says nothing of its health.
                # Nor is a cut state an outage: it recurs for that row, and would block every resume.
                is_outage = trial.error_may_pass and trial.error is not Reason.TRUNCATED
                failures = failures + 1 if is_outage else 0 if trial.costs[0].seconds else failures
                if trial.error in _FATAL or failures == _MAX_FAILURES_IN_A_ROW:
                    raise _stopped(trial)
                if watcher:
                    watcher.advance()
        finally:
            pool.shutdown(cancel_futures=True)  # Calls in flight are paid for, so they finish and are kept.
    trials = [future.result() for future in futures]
    if all(trial.verdict is None for trial in trials):
        raise JudgeError(
            f"No row could be judged. {trials[0].error_message}", trials[0].error or Reason.REJECTED
        )
    return trials


def _stopped(trial: Trial) -> JudgeError:
    return JudgeError(
        f"{trial.error_message} Stopped there; run the command again to resume.",
        trial.error or Reason.JUDGE_UNAVAILABLE,
    )


class _CachedJudge(Judge):
    """Serves one run from the cache, asking the real judge only for what is not there."""

    def __init__(self, judge: Judge, cache: RulingCache | None) -> None:
        self._judge, self._cache = judge, cache
        self.threshold = judge.threshold
        self.usd_per_million_tokens = judge.usd_per_million_tokens
        self.rate_limit = judge.rate_limit
        self.costs: defaultdict[str, Cost] = defaultdict(Cost)
        """By round id."""

    @property
    def identity(self) -> Mapping[str, Any]:
        return {}  # The fingerprint that counts is the real gate's.

    def assess(self, case: Case, meter: Meter) -> Flow[Assessment]:
        if self._cache and (kept := self._cache.get(case)):
            self.costs[case.round_id] += kept[1]
            return Assessment(case.binding, kept[0])
        return (yield from self._ask(case, meter))

    def _ask(self, case: Case, meter: Meter) -> Flow[Assessment]:
        before, started = meter.usage, time.perf_counter()
        try:
            assessment = yield from self._judge.assess(case, meter)
        finally:
            after, seconds = meter.usage, time.perf_counter() - started
            cost = Cost(after.requests - before.requests, after.input_tokens - before.input_tokens, seconds)
            self.costs[case.round_id] += cost
        validate(case, assessment, self.threshold)  # A malformed reply is an error, and is never kept.
        if self._cache:
            self._cache.put(case, assessment.rulings, cost)
        return assessment


class _Estimator(_CachedJudge):
    """Counts the calls that the cache cannot answer, and makes none."""

    calls = tokens = 0

    def _ask(self, case: Case, meter: Meter) -> Flow[Assessment]:
        self.calls += 1
        self.tokens += self._judge.estimate_tokens(case)
        raise JudgeError("Only estimating.")


class _Recorder:
    record: RunRecord
    structure_seconds = 0.0

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if stage.name == "structure" and not self.structure_seconds:
            self.structure_seconds = time.perf_counter() - started

    def finish(self, record: RunRecord) -> None:
        self.record = record


def _like(gate: Gate, judge: Judge, repair: Repair) -> Gate:
    """`gate`'s checks and limits, without its policy, records or hooks."""
    settings = gate._settings
    like = Gate(
        judge,
        release="unqualified",
        repair=repair,
        deadline=settings.deadline,
        budget=settings.budget,
        require_citations=settings.require_citations,
    )
    like._settings = replace(like._settings, ledger=settings.ledger)
    return like


def _plan(gate: Gate, examples: Sequence[Example], cache: RulingCache | None) -> Plan:
    estimator = _Estimator(gate.judge, cache)
    dry = _like(gate, estimator, "off")
    for e in examples:
        with suppress(InputError, JudgeError):
            drive(check_flow(dry, e.question, e.structured or e.answer, e.evidence, e.history, e.facts))
    price = gate.judge.usd_per_million_tokens
    usd = None if price is None else estimator.tokens * price / 1e6
    return Plan(len(examples), estimator.calls, estimator.tokens, usd)


def _run(gate: Gate, example: Example, repair: Repair, cache: RulingCache) -> Trial:
    def recorded_rewrite(prompt: Prompt) -> Flow[DraftLike]:
        yield from ()
        return example.repaired_structured or example.repaired_answer or ""

    judge, recorder = _CachedJudge(gate.judge, cache), _Recorder()
    has_rewrite = example.repaired_answer is not None and example.repair in (None, "rewrite")
    outcome = drive(
        run_flow(
            _like(gate, judge, "off" if example.synthetic else repair),
            example.question,
            example.evidence,
            example.structured or example.answer,
            recorded_rewrite if has_rewrite else None,
            example.history,
            example.facts,
            conversational=example.conversational,
            tracers=[recorder],
        )
    )
    record = recorder.record
    return Trial(
        example,
        record.rounds,
        (judge.costs[f"{outcome.run_id}.0"], judge.costs[f"{outcome.run_id}.1"]),
        recorder.structure_seconds,
        outcome.reason if record.error else None,
        record.error,
    )
