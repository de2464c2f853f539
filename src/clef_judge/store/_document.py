"""A run record as the JSON document that is stored.

Fields are spelled out, not taken from the dataclasses, so that renaming one cannot change stored data.
"""

import hashlib
from datetime import datetime
from typing import Any

from clef_judge._draft import CitedAnswer
from clef_judge._errors import Reason
from clef_judge._evidence import Pack, Passage, Turn
from clef_judge._meter import Usage
from clef_judge._outcome import Citation, Outcome, Status
from clef_judge._record import Round, RunRecord
from clef_judge._verdict import Check, Verdict

FORMAT = 1
"""Each document has its own, because old and new releases write side by side during an upgrade."""

Document = dict[str, Any]


def to_document(record: RunRecord) -> Document:
    return {
        "format": FORMAT,
        "id": record.outcome.run_id,
        "started_at": record.started_at.isoformat(),
        "mode": record.mode,
        "repair": record.repair,
        "fingerprint": dict(record.fingerprint),
        "pack": record.pack and _dump_pack(record.pack),
        "rounds": [_dump_round(one) for one in record.rounds],
        "outcome": _dump_outcome(record.outcome),
        "usage": _dump_usage(record.usage),
        "timings": dict(record.timings),
        "error": record.error,
        "conversational": record.conversational,
    }


def from_document(document: Document) -> RunRecord:
    return RunRecord(
        started_at=datetime.fromisoformat(document["started_at"]),
        mode=document["mode"],
        repair=document["repair"],
        fingerprint=document["fingerprint"],
        pack=document["pack"] and _load_pack(document["pack"]),
        rounds=tuple(_load_round(one) for one in document["rounds"]),
        outcome=_load_outcome(document["outcome"], document["id"]),
        usage=_load_usage(document["usage"]),
        timings=document["timings"],
        error=document["error"],
        conversational=document["conversational"],
    )


def _dump_pack(pack: Pack) -> Document:
    return {
        "question": pack.question,
        "passages": [
            {"text": p.text, "id": p.id, "version": p.version, "sha256": p.sha256} for p in pack.passages
        ],
        "history": [{"role": turn.role, "content": turn.content} for turn in pack.history],
        "facts": list(pack.facts),
        "question_sha256": pack.question_sha256,
        "evidence_sha256": pack.evidence_sha256,
    }


def _load_pack(pack: Document) -> Pack:
    return Pack(
        question=pack["question"],
        passages=tuple(Passage(p["text"], p["id"], p["version"]) for p in pack["passages"]),
        history=tuple(Turn(turn["role"], turn["content"]) for turn in pack["history"]),
        facts=tuple(pack["facts"]),
    )


def _dump_round(one: Round) -> Document:
    return {
        "draft": one.draft,
        "draft_sha256": hashlib.sha256(one.draft.encode("utf-8", "surrogatepass")).hexdigest(),
        "verdict": one.verdict and _dump_verdict(one.verdict),
        "structured": one.structured and _dump_structured(one.structured),
    }


def _load_round(one: Document) -> Round:
    structured = one["structured"] and CitedAnswer.model_validate(one["structured"])
    return Round(one["draft"], one["verdict"] and _load_verdict(one["verdict"]), structured)


def _dump_structured(answer: CitedAnswer) -> Document:
    blocks = [{"text": block.text, "citations": block.citations} for block in answer.blocks]
    return {"blocks": blocks, "declined": answer.declined}


def _dump_verdict(verdict: Verdict) -> Document:
    return {
        "passed": verdict.passed,
        "score": verdict.score,
        "threshold": verdict.threshold,
        "round_id": verdict.round_id,
        "binding": verdict.binding,
        "checks": [
            {
                "id": check.id,
                "label": check.label,
                "probability": check.probability,
                "passed": check.passed,
                "text": check.text,
                "start": check.start,
                "end": check.end,
                "sources": list(check.sources),
                "probabilities": dict(check.probabilities),
            }
            for check in verdict.checks
        ],
    }


def _load_verdict(verdict: Document) -> Verdict:
    checks = tuple(
        Check(
            id=check["id"],
            label=check["label"],
            probability=check["probability"],
            passed=check["passed"],
            text=check["text"],
            start=check["start"],
            end=check["end"],
            sources=tuple(check["sources"]),
            probabilities=check["probabilities"],
        )
        for check in verdict["checks"]
    )
    return Verdict(checks, verdict["round_id"], verdict["binding"], verdict["threshold"])


def _dump_outcome(outcome: Outcome) -> Document:
    return {
        "status": outcome.status.value,
        "reason": outcome.reason.value,
        "text": outcome.text,
        "answer": outcome.answer,
        "citations": [
            {
                "number": citation.number,
                "id": citation.id,
                "version": citation.version,
                "sha256": citation.sha256,
                "spans": [list(span) for span in citation.spans],
            }
            for citation in outcome.citations
        ],
        "repaired": outcome.repaired,
        "qualified": outcome.qualified,
        "usage": _dump_usage(outcome.usage),
    }


def _load_outcome(outcome: Document, run_id: str) -> Outcome:
    return Outcome(
        status=Status(outcome["status"]),
        reason=Reason(outcome["reason"]),
        text=outcome["text"],
        run_id=run_id,
        answer=outcome["answer"],
        citations=tuple(
            Citation(c["number"], c["id"], c["version"], c["sha256"], tuple(map(tuple, c["spans"])))
            for c in outcome["citations"]
        ),
        repaired=outcome["repaired"],
        qualified=outcome["qualified"],
        usage=_load_usage(outcome["usage"]),
    )


def _dump_usage(usage: Usage) -> Document:
    return {"requests": usage.requests, "input_tokens": usage.input_tokens, "usd": usage.usd}


def _load_usage(usage: Document) -> Usage:
    return Usage(usage["requests"], usage["input_tokens"], usage["usd"])
