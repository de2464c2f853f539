"""The gate that users build and share."""

import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

from clef_judge._budget import Budget
from clef_judge._draft import DraftLike, read_draft
from clef_judge._errors import ClefError, ConfigError
from clef_judge._evidence import Evidence, Facts, History, Pack, freeze
from clef_judge._fingerprint import fingerprint
from clef_judge._flow import Flow, adrive, drive
from clef_judge._judge import Judge
from clef_judge._observer import Observer
from clef_judge._observing import observe
from clef_judge._outcome import Outcome
from clef_judge._policy import Policy
from clef_judge._run import Progress, Run, WriterFlow
from clef_judge._settings import (
    RELEASE_CHOICES,
    Mode,
    Repair,
    Settings,
    ensure,
    ensure_plain_function,
    ensure_positive,
    read_release,
)
from clef_judge._trace import Tracer
from clef_judge._verdict import Verdict
from clef_judge._writer import Writer, as_flow

if TYPE_CHECKING:
    from clef_judge.store import Store

logger = logging.getLogger("clef_judge")

_EXPIRY_WARNING = 7 * 86_400


class Gate:
    """Judges drafts against frozen evidence and releases only what passes.

    A gate is immutable, and safe to share among threads and event loops.

    Args:
        judge: `ClefJudge()`, `LocalJudge()` or another judge.
        release: `"unqualified"`, `"observe"`, `"shadow"`, or a `Policy` or its path. `check` needs none.
        repair: `"rewrite"` asks the writer once more, `"prune"` deletes failed blocks, `"off"` abstains.
        deadline: Seconds for a whole run. A pass that arrives later is an error.
        budget: The most that judging may spend.
        store: A SQLAlchemy URL at which to record runs and share the budget and rate limit.
        on_outcome: Called with every outcome.
        on_error: `"raise"` raises technical failures instead of returning status `error`.
        notice: Gives the text shown in place of an answer.
        require_citations: Reject a block that cites nothing, instead of judging it on the whole pack.
        pipeline_version: Stands for your prompt, writer and retriever in a policy's fingerprint.
        sample_rate: In `"observe"`, the share of runs that are judged.
        queue_size: In `"observe"`, how many runs may await the judge before more are dropped.
    """

    __slots__ = ("_next_warning", "_observer", "_settings")

    def __init__(
        self,
        judge: Judge,
        *,
        release: str | Policy | os.PathLike[str] | None = None,
        repair: Repair = "rewrite",
        deadline: float = 60,
        budget: Budget | None = None,
        store: "str | Store | None" = None,
        on_outcome: Callable[[Outcome], object] | None = None,
        on_error: Literal["return", "raise"] = "return",
        notice: Callable[[Outcome], str] | None = None,
        require_citations: bool = False,
        pipeline_version: str | None = None,
        sample_rate: float = 1.0,
        queue_size: int = 1000,
    ) -> None:
        mode, policy = read_release(release)
        ensure(isinstance(judge, Judge), "judge must be a judge, such as ClefJudge() or LocalJudge().")
        ensure(repair in ("rewrite", "prune", "off"), "repair must be 'rewrite', 'prune' or 'off'.")
        ensure(on_error in ("return", "raise"), "on_error must be 'return' or 'raise'.")
        ensure(isinstance(pipeline_version, str | None), "pipeline_version must be a string.")
        ensure(isinstance(budget, Budget | None), "budget must be a Budget.")
        ensure_positive(deadline=deadline, sample_rate=sample_rate, queue_size=queue_size)
        ensure_plain_function(on_outcome=on_outcome, notice=notice)
        ensure(sample_rate <= 1, "sample_rate must be at most 1.")
        ensure(sample_rate == 1 or mode == "observe", "sample_rate applies only to release='observe'.")
        ensure(
            store is not None or mode not in ("shadow", "observe"),
            f"release={mode!r} needs somewhere to keep its verdicts, such as store='sqlite:///runs.db'.",
        )
        ensure(
            not (budget and budget.usd) or judge.usd_per_million_tokens is not None,
            "A budget in usd needs a price. Give the judge usd_per_million_tokens=, or budget tokens=.",
        )
        fields = fingerprint(judge, bool(require_citations), pipeline_version)
        if policy:
            policy.ensure_valid_for(fields, repair)
        if store is not None:
            from clef_judge.store import Store

            store = store if isinstance(store, Store) else Store(store)
        self._settings = Settings(
            judge=judge,
            mode=mode,
            policy=policy,
            repair="off" if mode == "observe" or (policy and not policy.covers_repair) else repair,
            deadline=deadline,
            budget=budget,
            store=store,
            ledger=store.ledger if store else None,
            require_citations=bool(require_citations),
            fingerprint=MappingProxyType(fields),
            on_outcome=on_outcome,
            on_error=on_error,
            notice=notice,
            sample_rate=sample_rate,
        )
        self._observer = Observer(queue_size) if mode == "observe" else None
        self._next_warning = 0.0
        self._warn_of_expiry()

    @property
    def judge(self) -> Judge:
        return self._settings.judge

    @property
    def mode(self) -> Mode | None:
        """`"policy"`, `"unqualified"`, `"shadow"`, `"observe"`, or `None` for a gate that only checks."""
        return self._settings.mode

    @property
    def repair(self) -> Repair:
        """The repair that runs: `"off"` in `"observe"`, and under a policy that does not cover repairs."""
        return self._settings.repair

    @property
    def fingerprint(self) -> Mapping[str, object]:
        """Everything that affects this gate's verdicts. A policy is valid for one fingerprint."""
        return self._settings.fingerprint

    @property
    def dropped(self) -> int:
        """How many observed runs were not judged because the queue was full."""
        return self._observer.dropped if self._observer else 0

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until every observed run is recorded. False if `timeout` seconds pass first."""
        return self._observer.flush(timeout) if self._observer else True

    def check(
        self,
        *,
        question: str,
        answer: DraftLike,
        evidence: Evidence,
        history: History | None = None,
        facts: Facts | None = None,
    ) -> Verdict:
        """Judge `answer` without repairing, releasing or recording it.

        Raises:
            InputError: An input has the wrong type or is past a limit.
            JudgeError: No verdict could be reached.
        """
        return drive(check_flow(self, question, answer, evidence, history, facts))

    async def acheck(
        self,
        *,
        question: str,
        answer: DraftLike,
        evidence: Evidence,
        history: History | None = None,
        facts: Facts | None = None,
    ) -> Verdict:
        """`check`, without blocking the event loop."""
        return await adrive(check_flow(self, question, answer, evidence, history, facts))

    def run(
        self,
        *,
        question: str,
        evidence: Evidence,
        draft: DraftLike | None = None,
        writer: Writer | None = None,
        history: History | None = None,
        facts: Facts | None = None,
    ) -> Outcome:
        """Judge `draft`, repair it once if need be, and release it or abstain.

        `writer` turns a prompt into a draft. It writes the rewrite, and the first draft if `draft` is `None`.
        Bad input and technical failures give status `error`.
        """
        return drive(run_flow(self, question, evidence, draft, as_flow(writer), history, facts))

    async def arun(
        self,
        *,
        question: str,
        evidence: Evidence,
        draft: DraftLike | None = None,
        writer: Writer | None = None,
        history: History | None = None,
        facts: Facts | None = None,
    ) -> Outcome:
        """`run`, without blocking the event loop. `writer` may be async."""
        return await adrive(run_flow(self, question, evidence, draft, as_flow(writer), history, facts))

    def __repr__(self) -> str:
        return f"Gate({self.judge!r}, release={self.mode!r}, repair={self.repair!r})"

    def __deepcopy__(self, memo: object) -> "Gate":
        return self  # Frameworks copy their components; a copy must share the budget and the queue.

    def _warn_of_expiry(self) -> None:
        policy = self._settings.policy
        if policy and policy.seconds_left < _EXPIRY_WARNING and time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + 3600
            logger.warning(
                "From %s the policy is expired and answers are withheld. Run `clef-judge qualify` again.",
                policy.expires_at,
            )


def require_release(gate: Gate) -> None:
    """Raise `ConfigError` unless `gate` is a gate that may run."""
    ensure(isinstance(gate, Gate), "gate must be a Gate, such as Gate(ClefJudge(), release='unqualified').")
    if gate.mode is None:
        raise ConfigError(f"This gate can only check. To run it, set release= to {RELEASE_CHOICES}.")


def check_flow(
    gate: Gate,
    question: str,
    answer: DraftLike,
    evidence: Evidence,
    history: History | None = None,
    facts: Facts | None = None,
    *,
    tracers: Sequence[Tracer] = (),
) -> Flow[Verdict]:
    """`Gate.check` as a flow."""
    policy = gate._settings.policy
    run = Run(gate._settings, tracers=tracers)
    _, verdict = yield from run.review(_freeze(run, question, evidence, history, facts), answer)
    return verdict.at(policy.threshold) if policy else verdict


def run_flow(
    gate: Gate,
    question: str,
    evidence: Evidence,
    draft: DraftLike | None = None,
    writer: WriterFlow | None = None,
    history: History | None = None,
    facts: Facts | None = None,
    *,
    conversational: bool = False,
    tracers: Sequence[Tracer] = (),
    progress: Progress | None = None,
) -> Flow[Outcome]:
    """`Gate.run` as a flow.

    Args:
        conversational: Let through a chat turn that claims nothing.
        tracers: Hear each stage, rejected drafts included.
        progress: Gives the step that announces `drafting`, `judging` or `repairing`.
    """
    require_release(gate)
    gate._warn_of_expiry()
    observer = gate._observer
    run = Run(
        gate._settings,
        conversational=conversational,
        tracers=tracers,
        progress=None if observer else progress,
    )
    pack, error = None, None
    try:
        pack = _freeze(run, question, evidence, history, facts)
        if observer is None:
            outcome = yield from run.decide(pack, draft, writer)
        else:
            draft = draft if draft is not None else (yield from run.first_draft(pack, writer))
            if isinstance(draft, str):
                return observe(observer, run, draft)
            rendered = read_draft(draft, pack)
            return observe(observer, run, rendered.text, structured=rendered.structured)
    except ClefError as failure:
        error = failure
    if error is not None:
        return (yield from _fail(observer, run, error, draft))
    return (yield from run.conclude(outcome))


def fail_flow(
    gate: Gate, error: ClefError, draft: str | None = None, *, tracers: Sequence[Tracer] = ()
) -> Flow[Outcome]:
    """End a run that a wrapper could not start. In `"observe"`, `draft` is still served."""
    return (yield from _fail(gate._observer, Run(gate._settings, tracers=tracers), error, draft))


def _fail(observer: Observer | None, run: Run, error: ClefError, draft: DraftLike | None) -> Flow[Outcome]:
    if observer is not None and isinstance(draft, str):
        return observe(observer, run, draft, error)
    return (yield from run.conclude(run.failure(error), error))


def _freeze(
    run: Run, question: str, evidence: Evidence, history: History | None, facts: Facts | None
) -> Pack:
    with run.stage("freeze") as outputs:
        outputs["pack"] = run.pack = freeze(question, evidence, history, facts)
    return run.pack
