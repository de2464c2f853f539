import pytest

from clef_judge import Gate
from clef_judge.testing import FakeJudge
from tests.bridge import GOOD, Writer, run_sync

EVIDENCE = [
    "Members may return unopened items within 30 days, for $1,000.50 at most.",
    "Shipping is free.",
    " ",
]
QUESTION = "can i return an opened blender after a month"


def failures(draft, **options):
    judge = FakeJudge()
    verdict = Gate(judge, **options).check(question=QUESTION, evidence=EVIDENCE, answer=draft)
    assert bool(judge.cases) == verdict.passed, "a structural rejection must not call the judge"
    assert verdict.passed or verdict.score == 0
    return [check.label for check in verdict.failures]


@pytest.mark.parametrize(
    ("draft", "label"),
    [
        ("", "empty"),
        (" \n\t", "empty"),
        ("[1]", "empty"),
        ("- [1]\n- [2].", "empty"),
        ("\u200b", "empty"),
        ("Yes [4].", "unknown_citation"),
        ("Yes [1, 4].", "unknown_citation"),
        ("Yes [3].", "unknown_citation"),
        ("Yes \ud800.", "invalid_text"),
        ({"blocks": "Yes"}, "invalid_schema"),
        ({"blocks": [{"text": "Yes", "citations": ["nowhere"]}]}, "unknown_citation"),
        ({"blocks": [{"text": "Yes", "citations": [0]}]}, "unknown_citation"),
        ({"blocks": []}, "empty"),
        ('It says "members may return opened items" [1].', "quotation_not_found"),
        ("It says “return unopened items within 3 days” [1].", "quotation_not_found"),
        ('It says "within 30 days, for $100,050 at most" [1].', "quotation_not_found"),
        ('It says "members may return unopened items" [2].', "quotation_not_found"),
    ],
    ids=ascii,
)
def test_rejections(draft, label):
    assert failures(draft) == [label]


@pytest.mark.parametrize(
    "draft",
    [
        'It says "MEMBERS may  return, unopened items!" [1].',
        'It says "members may return ... within 30 days" [1].',
        "It says “members may return unopened items”.",
        'They call it "hassle free" [1].',
        'You asked "Can I return an opened blender after one month?" No [1].',
        'The 12" pan and the much larger and heavier 14" pan both qualify.',
        "It's the members' right, and it isn't the other shoppers' right.",
        'So the answer is: "only when it is still unopened."',
        "Returns started in the '90s and cover all members' purchases [1].",
        "»Members may return unopened items«, und der Versand ist ab 50 Euro »kostenlos« [1].",
        '~~~\nsay "this is a long string of words"\n~~~',
        'Call print("this is a long string of words").',
        'See [the policy](https://example.com "Our returns policy for all members").',
        'Run `echo "these words are not a quotation"` first.',
    ],
)
def test_what_is_not_a_misquotation(draft):
    assert failures(draft) == []


@pytest.mark.parametrize(
    "quoted", ["see the returns page since 1932 for more", "see the [returns page](u) since 1932"]
)
def test_links_and_footnotes_in_the_evidence_do_not_hide_a_quotation(quoted):
    evidence = ["See the [returns page](https://example.com/r) since 1932[4] for more."]
    assert Gate(FakeJudge()).check(question="?", evidence=evidence, answer=f'It says "{quoted}" [1].').passed


def test_require_citations_rejects_an_uncited_block():
    assert failures("Yes [1]. Also no.") == []
    assert failures("Yes [1]. Also no.", require_citations=True) == ["missing_citation"]


def test_the_repair_may_mend_a_structural_failure():
    gate, writer = Gate(FakeJudge(), release="unqualified"), Writer(GOOD)
    assert run_sync(gate, draft="It opened [9].", writer=writer).answer == GOOD
    assert "unknown_citation" in writer.prompts[0]
    assert len(gate.judge.cases) == 1
