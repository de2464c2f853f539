"""One LangSmith trace for each run. LangSmith is imported only once it is switched on."""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from uuid import UUID

from clef_judge._errors import ClefError
from clef_judge._evidence import Pack
from clef_judge._observer import Observer
from clef_judge._outcome import Outcome, Status
from clef_judge._record import RunRecord
from clef_judge._trace import Stage, Tracer, harmless
from clef_judge._verdict import Check, Verdict

if TYPE_CHECKING:
    from langsmith import Client, RunTree

_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")
_VERDICT_KEYS = ("clef_passed", "clef_score", "clef_labels", "clef_failed", "clef_draft_sha256")

# LangSmith's client may post feedback synchronously, so it is sent from here, off the answer's path.
feedback_queue = Observer(capacity=1000, label="LangSmith feedback")


@contextmanager
def langsmith_trace(
    name: str, inputs: Mapping[str, Any], *, adopt: bool = False
) -> Iterator[tuple[Tracer, ...]]:
    """Open a LangSmith run and yield the tracers for `run_flow` or `check_flow`: none if tracing is off.

    The run nests under the current one, if any. Enter and leave this in one thread or task.

    Args:
        name: The run's name.
        inputs: The run's inputs.
        adopt: Report to the current run, which the host framework opened and will end, if there is one.
    """
    tracer = None
    with harmless("LangSmith"):
        if _switched_on():
            tracer = LangSmithTracer(name, inputs, adopt)
    if tracer is None:
        yield ()
        return
    failure = None
    try:
        yield (tracer,)
    except BaseException as error:
        failure = str(error) if isinstance(error, ClefError) else type(error).__name__
        raise
    finally:
        with harmless("LangSmith"):
            tracer.close(failure)


def _switched_on() -> bool:
    if "langsmith.run_helpers" not in sys.modules:
        # No code has opened a trace, so only the environment or `langsmith.configure` can have asked for one.
        asked = "langsmith.run_trees" in sys.modules or any(os.getenv(name) == "true" for name in _SWITCHES)
        if not asked or find_spec("langsmith") is None:
            return False
    from langsmith.utils import tracing_is_enabled

    return bool(tracing_is_enabled())


class LangSmithTracer:
    """Gives each stage a child run, and the whole run metadata to filter on and feedback to chart."""

    def __init__(self, name: str, inputs: Mapping[str, Any], adopt: bool) -> None:
        from langsmith import get_current_run_tree, trace

        self._open = ExitStack()
        current = get_current_run_tree() if adopt else None
        self._adopted = current is not None
        self._run: RunTree = current or self._open.enter_context(trace(name, inputs=dict(inputs)))
        self._metadata: dict[str, Any] = {}
        self._sent: dict[str, object] = {}

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        from langsmith import trace

        with trace(stage.name, inputs=_plain(stage.inputs), parent=self._run) as run:
            yield
            metadata = _metadata_of(stage)
            run.end(outputs=_plain(stage.outputs), error=stage.error, metadata=metadata)
        if stage.name == "structure":  # A new draft, to which the last verdict does not apply.
            self._metadata = {k: v for k, v in self._metadata.items() if k not in _VERDICT_KEYS}
        self._metadata |= metadata

    def finish(self, record: RunRecord) -> None:
        outcome, usage = record.outcome, record.usage
        summary = {
            "clef_status": outcome.status.value,
            "clef_reason": outcome.reason.value,
            "clef_run_id": outcome.run_id,
            "clef_mode": record.mode,
            "clef_repaired": outcome.repaired,
            "clef_qualified": outcome.qualified,
            "clef_requests": usage.requests,
            "clef_input_tokens": usage.input_tokens,
            "clef_usd": usage.usd,
        }
        self._metadata |= summary
        if outcome.status is Status.OBSERVED:
            # The answer was served and its run has ended, so the summary needs a run of its own.
            from langsmith import trace

            with trace("release", parent=self._run) as run:
                run.end(outputs={"outcome": outcome.to_dict()}, error=record.error, metadata=self._metadata)
        else:
            if not self._adopted:
                self._run.add_outputs(outcome.to_dict())
                self._run.error = record.error
            if record.error:
                self._metadata["clef_error"] = record.error
            if outcome.status is not Status.ERROR:  # An outage says nothing about the answers' quality.
                self._send({"clef_released": float(outcome.status is Status.RELEASED)})
        self._send_verdict()

    def close(self, failure: str | None) -> None:
        with self._open:
            self._run.add_metadata(dict(self._metadata))
            if failure and not self._adopted:
                self._run.error = failure
            self._send_verdict()  # A bare check has no `finish`.

    def _send_verdict(self) -> None:
        metadata = self._metadata
        if "clef_score" in metadata:
            self._send({key: float(metadata[key]) for key in ("clef_score", "clef_passed")})

    def _send(self, scores: dict[str, float]) -> None:
        from langsmith.utils import tracing_is_enabled

        # Each key is sent once. `setdefault` is atomic, and in "observe" two threads can get here.
        fresh = {key: score for key, score in scores.items() if self._sent.setdefault(key, scores) is scores}
        run = self._run
        if fresh and tracing_is_enabled() is True:  # "local" tracing uploads nothing.
            feedback_queue.submit(lambda: _post_feedback(run, fresh))


def _post_feedback(run: "RunTree", scores: dict[str, float]) -> None:
    with harmless("Sending feedback to LangSmith"):
        if address := getattr(run, "address", None):
            place: dict[str, Any] = {"address": address}
        else:
            place = {"session_id": run.session_id or _project_id(run.client, run.session_name)}
        for key, score in scores.items():
            run.client.create_feedback(
                run.id,
                key,
                score=score,
                trace_id=run.trace_id,
                start_time=run.start_time,
                feedback_source_type="model",
                stop_after_attempt=3,
                extend_trace_retention=False,  # The default moves every trace to a dearer tier.
                **place,
            )


@lru_cache(maxsize=32)
def _project_id(client: "Client", name: str | None) -> UUID:
    from langsmith.utils import get_tracer_project

    client.flush(timeout=10)  # A new project exists only once its first run has arrived.
    found: UUID = client.read_project(project_name=name or get_tracer_project()).id
    return found


def _metadata_of(stage: Stage) -> dict[str, Any]:
    """The flat fields, by which LangSmith can filter, that a finished stage adds."""
    outputs = stage.outputs
    if pack := outputs.get("pack"):
        return {
            "clef_question_sha256": pack.question_sha256,
            "clef_evidence_sha256": pack.evidence_sha256,
            "clef_passages": len(pack.passages),
        }
    verdict = outputs.get("verdict")
    if stage.name == "structure" and outputs.get("failures"):
        verdict = Verdict(outputs["failures"], "", "")
    if verdict is None:
        return {}
    metadata = {
        "clef_passed": verdict.passed,
        "clef_score": verdict.score,
        "clef_labels": ",".join(sorted({check.label for check in verdict.checks})),
        "clef_failed": ",".join(check.id for check in verdict.failures),
    }
    if isinstance(draft := stage.inputs.get("draft"), str):
        metadata["clef_draft_sha256"] = hashlib.sha256(draft.encode("utf-8", "replace")).hexdigest()
    return metadata


def _plain(value: Any) -> Any:
    """`value` in the JSON types that LangSmith shows well."""
    match value:
        case Verdict() | Outcome():
            return value.to_dict()
        case Pack() | Check():
            return _plain(asdict(value))
        case Mapping():
            return {key: _plain(item) for key, item in value.items()}
        case tuple() | list():
            return [_plain(item) for item in value]
    return value
