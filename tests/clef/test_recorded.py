"""Replays exchanges recorded from Workers AI, and errors built from public reports."""

import gzip
import json

import httpx
import pytest

from clef_judge import Choice, ClefClient, InputError, JudgeError, Noul, Score
from clef_judge.testing import Fault

TYPES = {"noul": Noul, "choice": Choice, "score": Score}


def load(shared, name):
    exchange = json.loads(shared(f"clef-recorded/live/{name}.json").read_text())
    body = exchange["request"]["body"]
    questions = {
        key: TYPES[q["type"]](q["instructions"], q.get("criteria")) for key, q in body["questions"].items()
    }
    return exchange["request"], questions, exchange["response"]


@pytest.mark.parametrize(
    "name", ["clef_mixed", "clef_mixed_reversed", "clef_choice", "clef_choice_renamed_ids", "clef_flash_noul"]
)
def test_we_send_what_was_sent_and_read_what_came_back(shared, hosted, name):
    request, questions, response = load(shared, name)
    headers = {key: value for key, value in response["headers"].items() if key != "transfer-encoding"}
    body = json.dumps(response["body"]).encode()
    hosted.fail_next(
        Fault.reply(gzip.compress(body) if "content-encoding" in headers else body, 200, headers)
    )
    client = ClefClient(model=request["body"]["model"], account_id="conformance-account")
    decision = client.decide(request["body"]["state"], questions)

    [sent] = hosted.requests
    assert (sent.path, sent.json()) == (httpx.URL(request["url"]).path, request["body"])
    assert sent.headers["content-length"] == request["headers"]["content-length"]
    result = response["body"]["result"]
    assert (decision.input_tokens, decision.request_id) == (
        result["usage"]["input_tokens"],
        headers["cf-ai-req-id"],
    )
    for key, answer in result["answers"].items():
        assert getattr(decision.answers[key], answer["type"]) == answer[answer["type"]]


@pytest.mark.parametrize("name", ["error_422_bad_question_id", "error_422_65_questions"])
def test_what_the_service_refused_is_refused_by_client_and_loopback_server(shared, server, name):
    request, questions, response = load(shared, name)
    with pytest.raises(InputError):
        ClefClient(url=server.url).decide(request["body"]["state"], questions)
    reply = httpx.post(server.url, json=request["body"])
    assert reply.status_code == response["status"]
    assert reply.json()["errors"][0]["code"] == response["body"]["errors"][0]["code"]


def test_reported_errors_are_classed_by_status_and_code(shared, server):
    classes = {}
    for entry in json.loads(shared("clef-recorded/handmade/errors.json").read_text()):
        server.fail_next(Fault.reply(json.dumps(entry["body"]).encode(), entry["status"]))
        with pytest.raises(JudgeError) as raised:
            ClefClient(url=server.url, retries=0).decide("x", {"q": Noul("?")})
        classes[raised.value.status, raised.value.code] = (raised.value.reason, raised.value.retryable)
    assert classes == {
        (401, 10000): ("authentication", False),
        (422, 3030): ("too_large", False),
        (429, 3040): ("rate_limited", True),
        (429, 3021): ("rate_limited", True),
        (429, 4006): ("quota_exhausted", False),
        (529, 5012): ("judge_unavailable", True),
    }
