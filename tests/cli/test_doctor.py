import json

import pytest

from clef_judge.testing import Fault, SystemOneServer

HEALTHY = dict.fromkeys(["credentials", "latency", "verdicts", "receipt", "long states"], "ok")


def blind(state, name, question):
    return "absent" if name == "receipt" else None


@pytest.mark.parametrize(
    ("behaviour", "code", "changes"),
    [
        ({}, 0, {}),
        ({"faults": lambda request: Fault.truncate(2048)}, 1, {"long states": "problem"}),
        ({"faults": lambda request: Fault.truncate(12_500)}, 1, {"long states": "problem"}),
        ({"context_window": 4096}, 1, {"long states": "problem"}),
        ({"answer": blind}, 1, {"receipt": "problem", "long states": "warning"}),
        ({"reject": []}, 1, {"verdicts": "problem"}),
    ],
)
def test_doctor_reports_what_the_server_does(cli, behaviour, code, changes):
    with SystemOneServer(**{"reject": ["1899", "1975"]} | behaviour) as server:
        result = cli("doctor", "--url", server.url, "--json")
    assert {finding["check"]: finding["result"] for finding in json.loads(result.out)} == HEALTHY | changes
    assert (result.code, len(server.requests)) == (code, 5)


def test_missing_credentials_are_named(cli):
    result = cli("doctor")
    assert (result.code, "CLOUDFLARE_ACCOUNT_ID" in result.out) == (2, True)


def test_a_refused_token_is_reported_and_not_printed(cli, hosted):
    hosted.fail_next(Fault.error(401, 10000))
    result = cli("doctor")
    assert (result.code, "refused" in result.out, "test-token" in result.out) == (2, True, False)
