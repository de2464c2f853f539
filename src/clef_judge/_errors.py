"""The errors that clef-judge raises. No message holds a token or a user's text."""

from enum import StrEnum


class Reason(StrEnum):
    """Why a run ended as it did. Members compare equal to their strings."""

    PASSED = "passed"
    NO_CLAIMS = "no_claims"
    OBSERVED = "observed"

    SHADOW = "shadow"
    POLICY_EXPIRED = "policy_expired"

    NO_EVIDENCE = "no_evidence"
    DECLINED = "declined"
    REJECTED = "rejected"

    INVALID_INPUT = "invalid_input"
    TOO_LARGE = "too_large"
    UNSUPPORTED_LANGUAGE = "unsupported_language"
    AUTHENTICATION = "authentication"
    REQUEST_REFUSED = "request_refused"
    RATE_LIMITED = "rate_limited"
    QUOTA_EXHAUSTED = "quota_exhausted"
    BUDGET_EXHAUSTED = "budget_exhausted"
    JUDGE_UNAVAILABLE = "judge_unavailable"
    MALFORMED_VERDICT = "malformed_verdict"
    TRUNCATED = "truncated"
    DEADLINE = "deadline"
    REPAIR_FAILED = "repair_failed"
    STORE_FAILED = "store_failed"


class ClefError(Exception):
    """Base of every error that clef-judge raises."""

    reason: Reason = Reason.INVALID_INPUT


class ConfigError(ClefError, ValueError):
    """A gate, judge or wrapper was set up in a way that cannot work."""


class InputError(ClefError, ValueError):
    """An input has the wrong shape or is past a limit."""

    def __init__(self, message: str, reason: Reason = Reason.INVALID_INPUT) -> None:
        super().__init__(message)
        self.reason = reason


class JudgeError(ClefError):
    """No verdict could be reached. This says nothing about whether the draft is good."""

    def __init__(
        self,
        message: str,
        reason: Reason = Reason.JUDGE_UNAVAILABLE,
        *,
        status: int | None = None,
        code: int | None = None,
        request_id: str | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.status = status
        self.code = code
        self.request_id = request_id
        self.retryable = retryable
        self.retry_after = retry_after


class WindowExceededError(JudgeError):
    """Raised before anything is sent, so the gate may try again with fewer, longer blocks."""


class StoreError(ClefError):
    """The store could not be read or written."""

    reason = Reason.STORE_FAILED
