import logging
import traceback

import pytest

from clef_judge import ClefClient, ClefJudge, ConfigError, Gate, JudgeError, Noul
from clef_judge.testing import Fault, SystemOneServer
from tests.bridge import ASKED, GOOD, run_sync

ASK = {"q": Noul("Is it so?")}
TOKEN = "s3cr3t-t0ken"


def test_workers_ai_is_configured_from_the_environment(hosted):
    outcome = run_sync(Gate(ClefJudge(gateway="shop"), release="unqualified"), draft=GOOD)
    [request] = hosted.requests
    account = hosted.environment["CLOUDFLARE_ACCOUNT_ID"]
    assert request.path == f"/client/v4/accounts/{account}/ai/run/@cf/cloudflare/clef"
    assert (request.headers["authorization"], request.headers["cf-aig-gateway-id"]) == (
        "Bearer test-token",
        "shop",
    )
    assert (request.json()["model"], outcome.answer) == ("clef", GOOD)
    assert outcome.usage.usd == pytest.approx(outcome.usage.input_tokens * 0.24e-6)


def test_hosted_defaults(monkeypatch):
    monkeypatch.delenv("CLOUDFLARE_BASE_URL")
    monkeypatch.setenv("CF_ACCOUNT_ID", "abc")
    monkeypatch.setenv("CF_AI_API_TOKEN", f"{TOKEN}\n")
    client = ClefClient()
    assert (client.endpoint, client.context_window, client.rate_limit.per_minute) == (
        "Workers AI",
        65_536,
        300,
    )
    assert ClefClient(model="@cf/cloudflare/clef-flash").context_window == 24_576
    assert ClefClient(model="clef-2").usd_per_million_tokens is None


def test_a_cloudflare_token_is_never_sent_to_url(hosted):
    client = ClefClient(url=hosted.url)
    client.decide("state", ASK)
    ClefClient(url=hosted.url, api_token="own").decide("state", ASK)
    assert [request.headers.get("authorization") for request in hosted.requests] == [None, "Bearer own"]
    assert (client.context_window, client.rate_limit) == (16_384, None)


def test_missing_credentials_name_the_variables_and_the_alternatives():
    with pytest.raises(ConfigError, match=r"CLOUDFLARE_ACCOUNT_ID and CLOUDFLARE_API_TOKEN.*LocalJudge"):
        ClefJudge()


@pytest.mark.parametrize(
    "options",
    [
        {"url": "localhost:8080"},
        {"url": ""},
        {"url": "ftp://127.0.0.1/x"},
        {"url": f"http://me:{TOKEN}@127.0.0.1/x"},
        {"url": "http://127.0.0.1/x", "gateway": "shop"},
        {"api_token": f"{TOKEN}\nx: y"},
        {"api_token": f"“{TOKEN}”"},
        {"model": "../other"},
        {"account_id": "a/b"},
        {"timeout": -1},
        {"retries": 1.5},
        {"context_window": 0},
        {"max_concurrency": 0},
        {"requests_per_minute": 0},
        {"usd_per_million_tokens": -1},
        {"threshold": 0.4},
    ],
)
def test_bad_options_raise_at_construction(hosted, options):
    with pytest.raises(ConfigError) as raised:
        ClefJudge(**options)
    assert TOKEN not in str(raised.value)


@pytest.mark.parametrize(
    "fault",
    [Fault.error(422, 3030, f"bad: {GOOD} {TOKEN}"), Fault.reply(f"{GOOD} {TOKEN}".encode()), Fault.reset()],
)
def test_neither_token_nor_text_is_in_errors_logs_or_reprs(server, fault, caplog):
    caplog.set_level(logging.DEBUG)
    judge = ClefJudge(url=f"{server.url}?key={TOKEN}", api_token=TOKEN, retries=0)
    gate = Gate(judge, release="unqualified")
    server.fail_next(fault, fault)
    assert run_sync(gate, draft=GOOD).status == "error"
    with pytest.raises(JudgeError) as raised:
        gate.check(**ASKED, answer=GOOD)
    error = raised.value
    assert error.__context__ is None
    shown = [
        *traceback.format_exception(error),
        vars(error),
        caplog.text,
        gate,
        vars(judge),
        gate.fingerprint,
    ]
    shown.append(vars(judge.client))
    assert TOKEN not in repr(shown)
    assert GOOD not in repr(shown)


def test_rotating_the_token_keeps_the_fingerprint_and_changing_the_model_does_not(hosted):
    fingerprint = Gate(ClefJudge()).fingerprint
    assert Gate(ClefJudge(api_token="new", timeout=5)).fingerprint == fingerprint
    assert Gate(ClefJudge(model="clef-omni")).fingerprint != fingerprint


def test_a_query_is_in_the_fingerprint_unless_it_is_a_key():
    queries = ["deployment=a&key=1", "deployment=a&key=2", "deployment=b&key=1"]
    first, rotated, other = (Gate(ClefJudge(url=f"http://127.0.0.1:9/x?{q}")).fingerprint for q in queries)
    assert first == rotated != other


def test_the_environments_proxy_is_used(server, monkeypatch):
    with SystemOneServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1/systemone"))
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("NO_PROXY", raising=False)
        with pytest.raises(JudgeError):
            ClefClient(url=server.url).decide("state", ASK)
        assert [request.path for request in proxy.requests] == [server.url]
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        ClefClient(url=server.url).decide("state", ASK)
    assert len(server.requests) == 1
