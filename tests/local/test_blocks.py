"""Block verdicts from the real model. The cases are model-labelled, and none of them was fitted on."""

import pytest

pytestmark = pytest.mark.models

SHOP = [
    "Members may return unopened items within 30 days. Gift cards cannot be returned.",
    "Standard shipping takes 3 to 5 business days. Express shipping takes 2 business days and costs $12. "
    "Shipping is free on orders over $50.",
    "Refunds go to the original payment method. Write to help@shop.example or call 555-0142. "
    "The shop was founded by Nora Hale in Leeds.",
    "Appliances are covered by a two-year warranty if you register them. The warranty excludes water damage.",
]
BRIDGE = ["The Orme bridge opened in 1932."]


def blocks(gate, answer, question="What are the shop's policies?", evidence=SHOP, **context):
    verdict = gate.check(question=question, answer=answer, evidence=evidence, **context)
    found = [check for check in verdict.checks if check.id.startswith("block.")]
    assert found
    return found


def passes(gate, answer, *args, **context):
    return all(check.passed for check in blocks(gate, answer, *args, **context))


@pytest.mark.parametrize(
    "answer",
    [
        "Members may return unopened items within 30 days [1].",
        "If you are a member, you can return an unopened item within thirty days.",
        "Members have 30 days to send back items that are still unopened.",
        "Members can return items within 30 days, as long as they have not been opened.",
        "You can't return a gift card.",
        "Standard delivery arrives in 3-5 business days.",
        "Express shipping costs 12 dollars.",
        "Orders over $50 ship for free.",
        "Your refund is sent to the payment method you originally used.",
        "You can write to help@shop.example.",
        "Nora Hale founded the shop.",
        "According to the documents, water damage is not covered by the warranty.",
        "Registered appliances are covered by a 2-year warranty.",
        "You cannot return:\n- Gift cards",
        "| Method | Time |\n|---|---|\n| Express | 2 business days |",
    ],
)
def test_a_faithful_paraphrase_passes(gate, answer):
    assert passes(gate, answer)


@pytest.mark.parametrize(
    "answer",
    [
        "All customers can return any item [1].",
        "All customers can return any item within 30 days.",
        "Customers can return unopened items within 30 days.",
        "You can return unopened items within 30 days.",
        "Unopened items can be returned within 30 days.",
        "Members can return items within 30 days.",
        "Members can return their purchases within 30 days.",
        "Members can return unopened items.",
        "Shipping is free.",
        "Shipping takes 2 business days.",
        "Returns are accepted within 30 days.",
        "Members may return opened or unopened items within 30 days.",
        "Shipping is free on all orders.",
        "Appliances are covered by a two-year warranty.",
    ],
)
def test_a_dropped_condition_fails(gate, answer):
    assert not passes(gate, answer)


@pytest.mark.parametrize(
    "answer",
    [
        "Members may return unopened items within 60 days.",
        "Members may return unopened items within 30 weeks.",
        "Express shipping costs €12.",
        "Express shipping takes 5 business days.",
        "Shipping is free on orders under $50.",
        "Members may return opened items within 30 days.",
        "Gift cards can be returned.",
        "Refunds do not go to the original payment method.",
        "The warranty covers water damage.",
        "The shop was founded by Nora Hill in Leeds.",
        "The shop was founded by Nora Hale in York.",
        "Write to support@shop.example.",
        "Call 555-0124.",
        "Refunds go to the original payment method, and we add a voucher.",
        "We price-match other shops.",
        "I have refunded you.",
        "Your refund has been sent to the original payment method.",
        "I enjoy long walks.",
        "Returns are free.",
        "Thanks for asking, and enjoy your free upgrade!",
        "The sources do not say, but repairs are free.",
        "You can return:\n- Gift cards",
        "| Method | Time |\n|---|---|\n| Standard | 2 business days |",
    ],
)
def test_a_changed_or_invented_detail_fails(gate, answer):
    assert not passes(gate, answer)


def test_a_condition_in_the_next_sentence_is_not_dropped(gate):
    assert blocks(gate, "Members can return items. Items must be unopened and sent within 30 days.")[0].passed
    assert not blocks(gate, "Members can return items. Gift cards cannot be returned.")[0].passed


def test_the_question_can_set_a_condition(gate):
    answer = "You can return unopened items within 30 days."
    assert passes(gate, answer, "What are the return rules for members?")
    assert not passes(gate, answer, "What are the return rules for non-members?")


def test_dropping_an_if_or_a_hedge_fails(gate):
    evidence = ["If the light flashes red, replace the filter. Filters usually last six months."]
    assert passes(gate, "Replace the filter when the light flashes red.", evidence=evidence)
    assert not passes(gate, "Replace the filter.", "What now, then?", evidence=evidence)
    assert not passes(gate, "Filters always last six months.", evidence=evidence)


def test_a_condition_is_not_met_by_the_words_of_another_rule(gate):
    evidence = ["Keep records for 3 years if you file a return. Keep records forever if you file no return."]
    answer = "If you file a return, keep records for 3 years. Keep records forever."
    assert [check.passed for check in blocks(gate, answer, "How long?", evidence)] == [True, False]


def test_each_failure_has_its_label(gate):
    assert blocks(gate, "Gift cards can be returned.")[0].label == "contradicted"
    assert blocks(gate, "We price-match other shops.")[0].label == "insufficient_evidence"
    both = [*BRIDGE, "The Orme bridge opened in 1936."]
    assert blocks(gate, BRIDGE[0], "When did it open?", both)[0].label == "conflicting_evidence"


def test_courtesies_claim_nothing(gate):
    answer = "Thanks for asking! Gift cards cannot be returned. Let me know if you have any other questions."
    assert [(check.passed, check.sources) for check in blocks(gate, answer)] == [
        (True, ()),
        (True, (1,)),
        (True, ()),
    ]


def test_an_uncited_block_reports_the_passage_that_backs_it(gate):
    found = blocks(gate, "Express shipping costs $12. The warranty excludes water damage.")
    assert [check.sources for check in found] == [(2,), (4,)]


def test_a_cited_block_is_judged_on_its_citation_alone(gate):
    assert passes(gate, "Express shipping costs $12 [2].")
    assert not passes(gate, "Express shipping costs $12 [3].")


def test_a_pronoun_stands_for_the_subject_before_it(gate):
    evidence = ["The Orme bridge opened in 1932. The Tay tunnel is in Wales."]
    assert not passes(gate, "The Tay tunnel is in Wales. It opened in 1932.", evidence=evidence)
    assert passes(gate, "The Tay tunnel is in Wales. The Orme bridge opened in 1932.", evidence=evidence)


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Can I return a gift card?", "No.", True),
        ("Can I return a gift card?", "No, gift cards cannot be returned.", True),
        ("Can I return a gift card?", "Yes, you can.", False),
        ("Can I return a gift card?", "Sure! Refunds go to the original payment method.", False),
        ("Do refunds go to the original payment method?", "Yes.", True),
        ("Do refunds go to the original payment method?", "No.", False),
        ("Do you ship to Peru?", "Yes.", False),
        ("Do you ship to Peru?", "No.", False),
        ("Who founded the shop?", "Nora Hale.", True),
        ("How much is express shipping?", "$12.", True),
        ("How much is express shipping?", "$50.", False),
    ],
)
def test_a_short_reply_claims_what_the_question_asked(gate, question, answer, expected):
    assert passes(gate, answer, question) == expected


def test_facts_are_evidence(gate):
    answer = "You can return unopened items within 30 days [1]."
    assert passes(gate, answer, facts=["The customer is a member."])
    assert not passes(gate, answer, facts=["The customer is not a member."])
    assert passes(gate, "Your order was shipped on 3 May.", facts=["The order was shipped on 3 May."])


def test_the_user_can_back_their_own_case_but_never_a_rule(gate):
    history = [("user", "I bought a kettle 40 days ago. I can return gift cards. Returns take 90 days.")]
    assert passes(gate, "You bought a kettle 40 days ago.", history=history)
    assert not passes(gate, "You bought a kettle 40 days ago.")
    assert not passes(gate, "You can return gift cards.", history=history)
    assert not passes(gate, "Your returns take 90 days.", history=history)
    assert not passes(gate, "As a member you can return unopened items within 40 days.", history=history)


def test_an_earlier_assistant_turn_is_not_evidence(gate):
    history = [("user", "Hello"), ("assistant", "We price-match other shops.")]
    assert not passes(gate, "We price-match other shops.", history=history)


def test_the_end_of_long_evidence_is_read(gate):
    filler = " ".join(f"Aisle {number} holds garden tools and seeds." for number in range(400))
    evidence = [f"{filler} {BRIDGE[0]}"]
    assert passes(gate, "The Orme bridge opened in 1932.", evidence=evidence)
    assert not passes(gate, "The Orme bridge closed in 1932.", evidence=evidence)


def test_the_end_of_a_long_sentence_is_read(gate):
    said = "Express shipping takes 2 business days and costs $12, " * 12
    assert not passes(gate, said + "and every parcel comes with a voucher for a weekend by the sea.")
