"""One run of the gate, from frozen evidence to outcome, free of I/O."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeAlias

from clef_judge._blocks import has_content, merge
from clef_judge._case import TASK_SCOPE, Case, bind
from clef_judge._draft import Draft, DraftLike, read_draft
from clef_judge._errors import ClefError, InputError, JudgeError, Reason, StoreError, WindowExceededError
from clef_judge._evidence import Pack
from clef_judge._flow import Flow, Step, bounded, within
from clef_judge._judge import consult
from clef_judge._limits import MAX_BLOCKS
from clef_judge._meter import Meter
from clef_judge._outcome import NOTICES, Outcome, Status, citations_of
from clef_judge._prompts import Prompt, drafting_prompt, repair_prompt
from clef_judge._prune import prune
from clef_judge._record import Round, RunRecord
from clef_judge._settings import Settings
from clef_judge._structure import failed_check, structural_failures
from clef_judge._trace import Stage, StageScope, Tracer, harmless
from clef_judge._verdict import Verdict, malformed

logger = logging.getLogger("clef_judge")

WriterFlow: TypeAlias = Callable[[Prompt], Flow[DraftLike]]
Progress: TypeAlias = Callable[[str], Step]

_STORE_WAIT = 30.0


class Run:
    """Holds one run's state, so that a gate holds none."""

    def __init__(
        self,
        settings: Settings,
        *,
        conversational: bool = False,
        tracers: Sequence[Tracer] = (),
        progress: Progress | None = None,
    ) -> None:
        self.settings = settings
        self.id = os.urandom(16).hex()
        self.pack: Pack | None = None
        self.rounds: list[Round] = []
        self._conversational = conversational
        self._tracers = tracers
        self._progress = progress
        self._timings: dict[str, float] = {}
        self._started_at = datetime.now(UTC)
        self.restart_clock()

    def restart_clock(self) -> None:
        settings, judge = self.settings, self.settings.judge
        self._started = time.monotonic()
        self.meter = Meter(
            self._started + settings.deadline,
            judge.usd_per_million_tokens,
            judge.rate_limit,
            settings.budget,
            settings.ledger,
        )

    def stage(self, name: str, **inputs: Any) -> StageScope:
        return StageScope(Stage(name, inputs), self._tracers, self._timings)

    def decide(self, pack: Pack, written: DraftLike | None, writer: WriterFlow | None) -> Flow[Outcome]:
        """Steps 2 to 7 of a run. A technical failure is raised."""
        if not pack.has_evidence and not self._conversational:
            if written is not None:
                yield from self.review(pack, written)  # No judge is called; this keeps the draft on record.
            return self.refusal(Status.ABSTAINED, Reason.NO_EVIDENCE)
        if written is None:
            written = yield from self.first_draft(pack, writer)
        draft, verdict = yield from self.review(pack, written)
        if pack.has_evidence and not verdict.passed and not verdict.declined:
            # Decided at the judge's threshold, never a policy's, so that live runs repair as shadow runs did.
            repaired = yield from self._repair(pack, draft, verdict, writer)
            if repaired is not None:
                draft, verdict = yield from self.review(pack, repaired)
        return self._release(pack, draft, verdict)

    def first_draft(self, pack: Pack, writer: WriterFlow | None) -> Flow[DraftLike]:
        if writer is None:
            raise InputError("A run needs draft=, or a writer= to ask for one.")
        yield from self._announce("drafting")
        with self.stage("draft") as outputs:
            try:
                outputs["draft"] = written = yield from bounded(
                    self.meter.deadline, writer(drafting_prompt(pack))
                )
            except TimeoutError:
                self.meter.check_deadline()
                raise
        return written

    def review(self, pack: Pack, written: DraftLike) -> Flow[tuple[Draft, Verdict]]:
        """Cut one draft into blocks, check its structure, and have it judged."""
        round_id = f"{self.id}.{len(self.rounds)}"
        with self.stage("structure", draft=written) as outputs:
            draft = read_draft(written, pack)
            self.rounds.append(Round(draft.text, None, draft.structured))
            if pack.has_evidence:
                faults = structural_failures(draft, pack, require_citations=self.settings.require_citations)
            else:
                faults = (failed_check("evidence", "no_evidence"),)
            outputs.update(blocks=len(draft.blocks), failures=faults)
        if faults:
            verdict = Verdict(faults, round_id, bind(pack, draft.text, round_id))
        else:
            verdict = yield from self._judge_answer(pack, draft, round_id)
        self.rounds[-1] = Round(draft.text, verdict, draft.structured)
        if self._conversational and _may_claim_nothing(draft, verdict):
            turn = yield from self._ask(Case("turn", pack, round_id, draft.text, draft.blocks))
            if turn.passed:
                verdict = turn
                self.rounds[-1] = Round(draft.text, verdict, draft.structured)
        return draft, verdict

    def _judge_answer(self, pack: Pack, draft: Draft, round_id: str) -> Flow[Verdict]:
        count = min(len(draft.blocks), MAX_BLOCKS)
        while True:
            case = Case("answer", pack, round_id, draft.text, merge(draft.text, draft.blocks, count))
            try:
                return (yield from self._ask(case))
            except WindowExceededError:
                if count == 1:
                    raise
                count //= 2

    def _ask(self, case: Case) -> Flow[Verdict]:
        yield from self._announce("judging")
        with self.stage("judge", draft=case.draft, round_id=case.round_id) as outputs:
            outputs["verdict"] = verdict = yield from consult(self.settings.judge, case, self.meter)
        return verdict

    def _repair(
        self, pack: Pack, draft: Draft, verdict: Verdict, writer: WriterFlow | None
    ) -> Flow[DraftLike | None]:
        mode = self.settings.repair
        if mode == "off" or (mode == "rewrite" and writer is None):
            return None
        self.meter.check_deadline()
        yield from self._announce("repairing")
        with self.stage("repair", mode=mode, failures=verdict.failures) as outputs:
            if mode == "rewrite" and writer is not None:
                outputs["draft"] = yield from self._rewrite(writer, repair_prompt(pack, draft.text, verdict))
            else:
                outputs["draft"] = prune(draft, verdict)
        repaired: DraftLike | None = outputs["draft"]
        return repaired

    def _rewrite(self, writer: WriterFlow, prompt: Prompt) -> Flow[DraftLike]:
        try:
            return (yield from bounded(self.meter.deadline, writer(prompt)))
        except ClefError:
            raise
        except Exception as error:
            kind = type(error).__name__  # The message may quote the prompt, which holds the draft.
        self.meter.check_deadline()
        raise JudgeError(f"The writer raised {kind} during the repair.", Reason.REPAIR_FAILED)

    def _announce(self, activity: str) -> Flow[None]:
        if self._progress is not None:
            with harmless("A progress listener"):
                yield self._progress(activity)

    def _release(self, pack: Pack, draft: Draft, verdict: Verdict) -> Outcome:
        policy = self.settings.policy
        if not (verdict.at(policy.threshold) if policy else verdict).passed:
            if not pack.has_evidence:
                return self.refusal(Status.ABSTAINED, Reason.NO_EVIDENCE)
            return self.refusal(Status.ABSTAINED, Reason.DECLINED if verdict.declined else Reason.REJECTED)
        if verdict.binding != bind(pack, draft.text, f"{self.id}.{len(self.rounds) - 1}"):
            raise malformed("it belongs to another question, draft, evidence or round")
        self.meter.check_deadline()
        if self.settings.mode == "shadow":
            return self.refusal(Status.WITHHELD, Reason.SHADOW)
        if policy and policy.seconds_left <= 0:
            return self.refusal(Status.WITHHELD, Reason.POLICY_EXPIRED)
        claims = verdict.checks[0].label != "no_claims"
        return Outcome(
            Status.RELEASED,
            Reason.PASSED if claims else Reason.NO_CLAIMS,
            text=draft.text,
            run_id=self.id,
            answer=draft.text,
            citations=citations_of(verdict, pack),
            repaired=len(self.rounds) > 1,
            qualified=claims and policy is not None,
            usage=self.meter.usage,
        )

    def refusal(self, status: Status, reason: Reason) -> Outcome:
        repaired = len(self.rounds) > 1
        outcome = Outcome(status, reason, NOTICES[status], self.id, repaired=repaired, usage=self.meter.usage)
        if self.settings.notice:
            with harmless("notice"):
                if isinstance(text := self.settings.notice(outcome), str):
                    outcome = replace(outcome, text=text)
        return outcome

    def failure(self, error: ClefError) -> Outcome:
        logger.error("Run %s ended in error (%s): %s", self.id, error.reason.value, error)
        return self.refusal(Status.ERROR, error.reason)

    def conclude(self, outcome: Outcome, error: ClefError | None = None) -> Flow[Outcome]:
        """Record the run and tell its listeners. Nothing is released unless it is on record."""
        with self.stage("release") as outputs:
            try:
                yield from self.save(outcome, error)
            except StoreError as failure:
                outcome, error = self.failure(failure), error or failure
            outputs["outcome"] = outcome
        self.report(outcome, error)
        self.notify(outcome)
        if error and self.settings.on_error == "raise":
            raise error
        return outcome

    def save(self, outcome: Outcome, error: ClefError | None) -> Flow[None]:
        if store := self.settings.store:
            record = self._record(outcome, error)
            try:
                # Past the run's deadline if need be, so that a run which timed out is still recorded.
                yield within(time.monotonic() + _STORE_WAIT, Step(lambda: store.save(record)))
            except TimeoutError:
                raise StoreError(f"The store did not record the run within {_STORE_WAIT:g} s.") from None

    def report(self, outcome: Outcome, error: ClefError | None) -> None:
        for tracer in self._tracers:
            with harmless("A tracer"):
                tracer.finish(self._record(outcome, error))

    def notify(self, outcome: Outcome) -> None:
        if self.settings.on_outcome:
            with harmless("on_outcome"):
                self.settings.on_outcome(outcome)

    def _record(self, outcome: Outcome, error: ClefError | None) -> RunRecord:
        return RunRecord(
            self._started_at,
            self.settings.mode or "",
            self.settings.repair,
            self.settings.fingerprint,
            self.pack,
            tuple(self.rounds),
            outcome,
            self.meter.usage,
            {**self._timings, "total": time.monotonic() - self._started},
            str(error) if error else None,
            self._conversational,
        )


def _may_claim_nothing(draft: Draft, verdict: Verdict) -> bool:
    """Whether the draft failed only as a greeting would: for lack of evidence, citations or an answer."""
    if verdict.passed or verdict.declined or draft.fault or draft.declined or not has_content(draft.blocks):
        return False
    return not any(block.sources for block in draft.blocks) and all(
        check.id == TASK_SCOPE or check.label in ("no_evidence", "missing_citation")
        for check in verdict.failures
    )
