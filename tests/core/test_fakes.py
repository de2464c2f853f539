import pytest

from clef_judge import ClefJudge, ConfigError, Gate
from clef_judge.testing import FakeJudge, SystemOneServer
from tests.bridge import ASKED, GOOD


@pytest.mark.parametrize("script", [{"counterevidence": "fail"}, {"block.0": "fail"}])
def test_a_mistyped_script_is_not_a_pass(script):
    with pytest.raises(ConfigError):
        Gate(FakeJudge(script=script)).check(**ASKED, answer=GOOD)


def test_the_server_rejects_a_phrase_that_holds_quotation_marks():
    with SystemOneServer(reject=['say "no"']) as server:
        assert not Gate(ClefJudge(url=server.url)).check(**ASKED, answer='They say "no" [1].').passed
