import re

import pytest

from clef_judge.testing import SystemOneServer

OUTCOMES = ["released", "released after a repair", "abstained after a repair"] * 2


def outcomes(printed):
    return re.findall(r"^Outcome: (.*)$", printed, re.MULTILINE)


@pytest.mark.models
def test_the_embedded_judge_releases_repairs_and_abstains_in_both_frameworks(cli):
    result = cli("demo")
    assert (result.code, outcomes(result.out)) == (0, OUTCOMES)
    assert "Example draft: All customers can return any item" in result.out
    assert "The user sees: All customers" not in result.out


def test_the_outcomes_come_from_the_judge(cli):
    with SystemOneServer() as lenient:
        result = cli("demo", "--judge", "clef", "--url", lenient.url)
    assert outcomes(result.out) == ["released"] * 6
