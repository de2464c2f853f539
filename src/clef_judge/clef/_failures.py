"""Class a server's refusal by its status and code. Its own words can echo the request, so none are kept."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from clef_judge._errors import JudgeError, Reason

_OVER_WINDOW = re.compile(
    rb"requires \d{1,12} tokens; the maximum is (\d{1,12})|max_tokens_exceeded|context (?:length|window|size)"
    rb"|too large to process"
)
_REQUEST_ID = re.compile(r"[\w.-]{1,80}", re.ASCII)
_MINUTE_LIMIT_WAIT = 10.0


def request_id(headers: Mapping[str, str]) -> str | None:
    for name in ("cf-ai-req-id", "x-typesafe-request-id", "cf-ray"):
        if _REQUEST_ID.fullmatch(value := headers.get(name, "")):
            return value
    return None


def refusal(status: int, headers: Mapping[str, str], body: bytes) -> JudgeError:
    code, identifier = _code(body), request_id(headers)
    reason, retryable, advice = _classify(status, code, body)
    wait = _retry_after(headers)
    known = {"HTTP": status, "code": code, "request": identifier}
    details = ", ".join(f"{name} {value}" for name, value in known.items() if value)
    return JudgeError(
        f"{advice} ({details})",
        reason,
        status=status,
        code=code,
        request_id=identifier,
        retryable=retryable,
        retry_after=_MINUTE_LIMIT_WAIT if wait is None and code == 3021 else wait,
    )


def _classify(status: int, code: int | None, body: bytes) -> tuple[Reason, bool, str]:
    over_window = _OVER_WINDOW.search(body) if status in (400, 422, 500) else None
    if status == 413 or over_window:
        window = f" It holds {int(over_window[1]):,} tokens." if over_window and over_window[1] else ""
        advice = (
            f"The request is too large for the server.{window} Send less, and set context_window= to match."
        )
        return Reason.TOO_LARGE, False, advice
    if status in (401, 403):
        advice = "The token was refused. On Cloudflare it needs Workers AI Read and Edit on this account."
        return Reason.AUTHENTICATION, False, advice
    if status == 402 or (status == 429 and code in (3036, 4006)):
        return (
            Reason.QUOTA_EXHAUSTED,
            False,
            "The account's allowance is spent. Wait for it or upgrade the plan.",
        )
    if status == 429:
        return Reason.RATE_LIMITED, True, "The server is limiting requests. Send fewer, or try again later."
    if status in (404, 405, 410, 501) or code in (5007, 7000):
        return (
            Reason.REQUEST_REFUSED,
            False,
            "The server has no such decision model or route. Check model= and url=.",
        )
    if status == 408 or status >= 500:
        return Reason.JUDGE_UNAVAILABLE, True, "The server failed. Try again later."
    if status < 400:
        return Reason.REQUEST_REFUSED, False, "Redirects are not followed. Set url= to the final address."
    return Reason.REQUEST_REFUSED, False, "The server refused the request. Check it with `clef-judge doctor`."


def _code(body: bytes) -> int | None:
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        return None
    match reply:
        case {"errors": [{"code": int(code)}, *_]} | {"error": {"code": int(code)}} if 0 < code < 10**9:
            return code
    return None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value := headers.get(name, "")):
            return float(value) * unit
    try:
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
