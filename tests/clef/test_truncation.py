import pytest

from clef_judge import ClefClient, ClefJudge, Gate, JudgeError, Noul
from clef_judge.testing import Fault
from tests.bridge import GOOD, run_sync

SENTENCE = "The Orme bridge opened in 1932 and carries the coast road. "


def run_long(server, sentences, draft=GOOD, **options):
    gate = Gate(ClefJudge(url=server.url, **options), release="unqualified")
    return run_sync(gate, evidence=[SENTENCE * sentences, "It never opened."], draft=draft)


def test_what_cannot_fit_is_refused_unsent(server):
    assert (run_long(server, 2000).reason, len(server.requests)) == ("too_large", 0)
    assert run_long(server, 2000, context_window=65_536).answer == GOOD
    assert SENTENCE * 2000 in server.requests[0].json()["state"]


@pytest.mark.parametrize("text", ["7" * 17_000, "桥于年开通" * 7000], ids=["digits", "chinese"])
def test_dense_text_is_not_counted_as_english(server, text):
    with pytest.raises(JudgeError, match="window"):
        ClefClient(url=server.url).decide(text, {"q": Noul("?")})
    assert not server.requests


def test_blocks_merge_to_fit_the_window(server):
    draft = " ".join(f"Claim {n} holds [1]." for n in range(60))
    assert run_long(server, 10, draft, context_window=2500).answer == draft
    [request] = server.requests
    asked = [
        q["instructions"] for name, q in request.json()["questions"].items() if name.startswith("block.")
    ]
    assert len(asked) < 60
    assert all(f"Claim {n} holds" in " ".join(asked) for n in range(60))


@pytest.mark.parametrize("tokens", [16_384, 20_000, 300, 0])
def test_usage_at_the_window_or_impossibly_small_is_an_error(server, tokens):
    server.fail_next(Fault.edit(lambda reply: reply["usage"].update(input_tokens=tokens)))
    assert run_long(server, 100, receipt=False).reason == "truncated"


def test_the_receipt_catches_a_cut_that_usage_does_not_show(server):
    server.fail_next(Fault.truncate(2048), Fault.truncate(2048))
    assert run_long(server, 160, receipt=False).status == "released"
    assert run_long(server, 160).reason == "truncated"
    assert run_long(server, 160).status == "released"


def test_a_lucky_guess_at_the_receipt_is_not_enough(server):
    def guess(reply):
        answer = reply["answers"]["receipt"]
        answer["probabilities"] = dict.fromkeys(answer["probabilities"], 0.15) | {answer["choice"]: 0.4}

    server.fail_next(Fault.edit(guess))
    assert run_long(server, 160).reason == "truncated"


def test_the_receipt_is_asked_only_when_the_state_could_pass_2000_tokens(server):
    gate = Gate(ClefJudge(url=server.url), release="unqualified")
    for passage in (SENTENCE * 35, "7" * 2065):
        run_sync(gate, evidence=[passage], draft=GOOD)
    assert ["receipt" in request.json()["questions"] for request in server.requests] == [False, True]


def test_the_receipt_depends_on_the_request_and_on_nothing_else(server):
    for sentences in (160, 160, 161):
        run_long(server, sentences)
    first, same, other = (request.json()["state"].splitlines()[-1] for request in server.requests)
    assert first == same != other
