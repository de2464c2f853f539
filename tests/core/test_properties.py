from hypothesis import given, settings
from hypothesis import strategies as st

from clef_judge import Gate
from clef_judge.testing import FakeJudge

FRAGMENTS = [
    *[
        "It opened",
        "in 1932",
        "POISON",
        "Dr.",
        "e.g.",
        "桥开通",
        "다리",
        "🙂",
        "<b>",
        "<!-- x -->",
        "a[0]",
        "x_y",
    ],
    *[" ", " ", ". ", ". ", "。", "! ", ":", ":\n", "\n", "\n", "\n\n", "\r\n", "\r", "\t", "    "],
    *["\u2028", "\x0b", "\x0c", "\x1c", "\x85", "\x00", "\xa0", "\u200b", "\ufeff"],
    *["- ", "1. ", "# ", "> ", "```", "~~~", "---", "===", "|", "|---|", "**", "`", '"'],
    *["[1]", "[2]", " [1, 2]", "【1】", "[", "]", "[x]: http://y", "(z)"],
]
prose = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), min_size=1, max_size=40).map("".join)
drafts = prose | st.builds(lambda text, times: text * times, prose, st.integers(20, 90))
structured = st.lists(
    st.fixed_dictionaries({"text": prose, "citations": st.lists(st.integers(1, 2), max_size=2)}), max_size=4
).map(lambda blocks: {"blocks": blocks})


def visible(text):
    return "".join(text.split())


@settings(max_examples=600)
@given(drafts | structured, drafts, st.sampled_from(["rewrite", "prune", "off"]))
def test_no_text_is_released_unjudged(draft, rewritten, repair):
    judge = FakeJudge(reject=["POISON"])
    outcome = Gate(judge, release="unqualified", repair=repair).run(
        question="?", evidence=["One.", "Two."], draft=draft, writer=lambda prompt: rewritten
    )
    assert outcome.status in ("released", "abstained")
    assert "POISON" not in repr(outcome)
    assert len(judge.cases) <= 2
    for case in judge.cases:
        assert 1 <= len(case.blocks) <= 60
        assert all(case.draft[block.start : block.end] == block.text for block in case.blocks)
        assert visible("".join(block.text for block in case.blocks)) == visible(case.draft)
    if outcome.status == "released":
        assert outcome.answer == judge.cases[-1].draft
        assert outcome.repaired or not isinstance(draft, str) or outcome.answer == draft
