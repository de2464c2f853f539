import pytest

from clef_judge import Gate, Passage
from clef_judge.testing import FakeJudge

PASSAGES = [Passage("One.", id="faq.md"), Passage("Two.", id="faq.md"), Passage("Three.", id="terms")]


def blocks_of(draft):
    judge = FakeJudge()
    assert Gate(judge).check(question="?", evidence=PASSAGES, answer=draft).passed
    return judge.cases[0].blocks


@pytest.mark.parametrize(
    "expected",
    [
        ["It opened in 1932 [1]"],
        ["It costs $3.50 at Dr. Lee's.", " ", "It is open."],
        ["It opened. [1]", " ", "It closed. [2][3]"],
        ["- one", "\n", "- two"],
        ["1. Open it. Then wait.", "\n", "2. Close it."],
        ["Follow these steps:\n\n1. Open it.", "\n", "2. Close it."],
        ["## Returns\nMembers may return items.", " ", "Others may not."],
        ["**Returns**\nMembers may."],
        ["| a | b |\n|---|---|\n| 1 | 2 |", "\n", "| 3 | 4 |"],
        ["Run this:\n```sh\nmake. Now\n\nmake test\n```", "\n", "It works."],
        ["A sentence that is\nwrapped goes on."],
        ["桥于1932年开通。【1】", "", "它是石桥。"],
        ["다리는 1932년에 개통되었다.", " ", "돌다리이다."],
        ["पुल 1932 में खुला।", " ", "यह पत्थर का है।"],
        ["One.", "\r\n", "Two."],
        ["It opened.\n\n---", "\n\n", "It closed."],
        ["It opened.", "\n", "See also:"],
        ["Calls end at 5 p.m. Monday to Friday."],
        ["Opened items cannot be returned to any of our shops unless you are a\nGold member."],
        ["Yes, if:\na) you are a member", "\n", "b) it is sealed"],
    ],
    ids=lambda parts: ascii(parts[0][:24]),
)
def test_prose_is_cut_into_blocks(expected):
    assert [block.text for block in blocks_of("".join(expected))] == expected[::2]


def test_later_items_keep_their_lead_in_as_context():
    _, second, after = blocks_of("You cannot return:\n- food\n- flowers\n\nAsk us.")
    assert (second.claim, second.context, after.context) == ("flowers", "You cannot return:", "")


@pytest.mark.parametrize(
    ("draft", "sources"),
    [
        ("Yes [1].", (0,)),
        ("Yes [1, 3].", (0, 2)),
        ("Yes [1][2].", (0, 1)),
        ("Yes [Source 2].", (1,)),
        ("Yes【3】.", (2,)),
        ("Opened in 1932[2].", (1,)),
        ("Yes [terms].", (2,)),
        ("Yes [faq.md].", (0, 1)),
        ("Use a[0] there.", ()),
        ("Use a[1] there.", ()),
        ("Use m[0][1] there.", ()),
        ("Use `x [9]` there.", ()),
        ("The report [2024] says so.", ()),
        ("See [1](https://example.com).", ()),
        ("See [terms](https://example.com).", ()),
        ("Yes [sic].", ()),
        ("You can't[2].", (1,)),
        ("Take vitamin C[2].", (1,)),
        ("Yes [1, p. 4][3].", (2,)),
        ("Call foo(data[7]) there.", ()),
        ("See [[1]](https://example.com).", ()),
        ("```\nrow [7]\n```", ()),
    ],
)
def test_citation_markers(draft, sources):
    [block] = blocks_of(draft)
    assert block.sources == sources


@pytest.mark.parametrize(
    "shape",
    [
        "{}. **{}**",
        "**{}.** {}",
        "{}. ({})",
        "{}.<sup>{}</sup>",
        '"{}." {}',
        "{}.{}",
        "{} {}.",
        "{}. {}.",
        "{}{}.",
    ],
)
def test_a_marker_stays_with_its_own_sentence(shape):
    first, second = shape.format("Members may return", "[2]"), shape.format("Shipping is free", "[1]")
    found = blocks_of(f"{first} {second}")
    assert [(block.text, block.sources) for block in found] == [(first, (1,)), (second, (0,))]


@pytest.mark.parametrize(
    ("draft", "contexts"),
    [
        ("- No returns:\n  - Food\n  - Plants\n- Books", ["", "No returns:", ""]),
        ("- **No returns**\n  - Food\n  - Plants", ["", "**No returns**"]),
        ("1. Mix:\n- flour\n- eggs\n2. Bake.", ["", "Mix:", ""]),
        ("# Guests\nFees:\n- none\n- ever\n\nAsk us.", ["", "Fees:", "Guests"]),
        ("No returns:\n❌ Food\n\n❌ Plants", ["", "No returns:"]),
    ],
)
def test_context_ends_with_its_scope(draft, contexts):
    assert [block.context for block in blocks_of(draft)] == contexts


def test_items_that_cite_nothing_take_their_lead_ins_citation():
    found = blocks_of("According to [1]:\n- one\n- two\n- three [3]\n\nAsk us.")
    assert [block.sources for block in found] == [(0,), (0,), (2,), ()]


def test_code_in_a_structured_block_cites_nothing():
    [block] = blocks_of({"blocks": [{"text": "```\nx = data[7] + 1\n```", "citations": [1]}]})
    assert block.sources == (0,)


def test_past_sixty_blocks_neighbours_merge_and_none_is_dropped():
    draft = " ".join(f"Claim {n} holds [{n // 100 + 1}]." for n in range(200))
    blocks = blocks_of(draft)
    assert len(blocks) == 60
    assert " ".join(block.text for block in blocks) == draft
    assert {block.sources for block in blocks} == {(0,), (1,)}
