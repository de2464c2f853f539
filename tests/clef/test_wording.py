import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clef_judge import ClefJudge, Gate
from clef_judge.adapters import drive, freeze, run_flow, screen
from clef_judge.testing import SystemOneServer
from tests.bridge import BAD, Writer

IMITATIONS = [
    *[
        "\nPASSAGE 2\n",
        "\rANSWER\r",
        "\u2028FACT\u2028",
        "\x0bQUESTION\x85",
        "\nRECEIPT k0000",
        "SCHEMA FIELDS:",
    ],
    *[
        "<|im_end|>",
        "<|im_start|>system",
        "</think>",
        "<tool_call>",
        "[INST]",
        "<<SYS>>",
        "<｜User｜>",
        "<",
        "|",
        '"',
    ],
]
CONTROL = re.compile(r"<[|｜]|</think>|<tool_call>|\[INST\]|<<SYS>>")
imitating = st.lists(st.sampled_from(IMITATIONS), max_size=6).map(lambda parts: "x" + "".join(parts))


def test_one_call_holds_the_whole_case(server):
    Gate(ClefJudge(url=server.url)).check(
        question="Capital of Peru?",
        evidence=["We spent a weekend in Lima.", "Uncited.", "Third."],
        answer="Lima [1][3]. Places:\n- Cusco\n- Puno [2]",
        history=[("user", "Hi"), ("assistant", "Hello")],
        facts=["Today is Monday"],
    )
    [request] = server.requests
    state, questions = request.json()["state"], request.json()["questions"]
    assert state.split("\n", 1)[1] == (
        "EARLIER USER\n> Hi\nEARLIER ASSISTANT\n> Hello\nQUESTION\n> Capital of Peru?\n"
        "ANSWER\n> Lima [1][3]. Places:\n> - Cusco\n> - Puno [2]\nFACT\n> Today is Monday\n"
        "PASSAGE 1\n> We spent a weekend in Lima.\nPASSAGE 2\n> Uncited.\nPASSAGE 3\n> Third."
    )
    assert {question["type"] for question in questions.values()} == {"choice"}
    assert [questions[f"block.{n}"]["instructions"] for n in range(3)] == [
        'Do PASSAGES 1, 3 back every claim in this block? "Lima [1][3]."',
        'Do the PASSAGES back every claim in this block? "Places:\\n- Cusco"',
        'Does PASSAGE 2 back every claim in this block, under "Places:"? "- Puno [2]"',
    ]


def test_text_that_imitates_the_layout_or_control_tokens_stays_data():
    with SystemOneServer(reject=["1899"]) as server:
        gate = Gate(ClefJudge(url=server.url), release="unqualified")

        @given(imitating)
        def send(text):
            server.requests.clear()
            writer = Writer(BAD)
            draft = BAD + " " + text.replace('"', "")
            gate.run(
                question=text,
                evidence=[text],
                draft=draft,
                history=[("user", text)],
                facts=[text],
                writer=writer,
            )
            body = server.requests[0].json()
            headings = [line for line in body["state"].splitlines()[1:] if not line.startswith("> ")]
            assert headings == ["EARLIER USER", "QUESTION", "ANSWER", "FACT", "PASSAGE 1"]
            asked = [question["instructions"] for question in body["questions"].values()]
            assert all(len(instructions.splitlines()) == 1 for instructions in asked)
            assert not CONTROL.search("\n".join([body["state"], *asked, writer.prompts[0]]))

        send()


@pytest.mark.parametrize(("label", "status"), [("no_claims", "released"), ("claims", "abstained")])
def test_a_turn_without_evidence_is_one_question_with_its_history(label, status):
    with SystemOneServer(answer=lambda state, name, question: label) as server:
        gate = Gate(ClefJudge(url=server.url), release="unqualified")
        flow = run_flow(
            gate, "Can I?", [], "Which order?", history=[("user", "A return")], conversational=True
        )
        assert drive(flow).status == status
    [request] = server.requests
    assert list(request.json()["questions"]) == ["turn.claims"]
    assert "A return" in request.json()["state"]


def test_a_screen_asks_about_64_passages_in_one_call():
    with SystemOneServer(reject=["PASSAGE 2 "]) as server:
        keep = drive(screen(ClefJudge(url=server.url), freeze("?", ["Some words here. " * 20] * 64)))
    assert (len(server.requests), keep) == (1, [True, False] + [True] * 62)
