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


def test_an_instruction_is_not_taken_for_a_special_case_or_a_conflict(gate):
    assert passes(gate, "Lentils should simmer for 25 minutes.", evidence=["Simmer lentils for 25 minutes."])
    evidence = ["Let the engine cool. Open the radiator cap. Never open the radiator cap before it is cold."]
    assert passes(gate, "Let the engine cool. Then, open the radiator cap.", evidence=evidence)


def test_steps_keep_their_order(gate):
    evidence = ["1. Close the water valve.\n2. Unscrew the filter housing.\n3. Fit the new cartridge."]
    assert passes(gate, "First, close the water valve. Then, unscrew the filter housing.", evidence=evidence)
    assert not passes(
        gate, "First, unscrew the filter housing. Then close the water valve.", evidence=evidence
    )


def test_the_question_can_meet_an_if_in_its_own_words(gate):
    evidence = ["If your key fob stops working at the gate, call the site office."]
    assert passes(gate, "Call the site office.", "My key fob is not working. What now?", evidence)
    assert not passes(gate, "Call the site office.", "What should a visitor do?", evidence)
    late = ["If a delivery is late, email the warehouse."]
    assert not passes(gate, "Email the warehouse.", "My delivery is not late. What now?", late)


@pytest.mark.parametrize(
    ("evidence", "faithful", "swapped"),
    [
        (
            "A season ticket for the ferry costs $300 for residents and $450 for visitors.",
            "A season ticket for the ferry costs $450 for visitors and $300 for residents.",
            "A season ticket for the ferry costs $450 for residents and $300 for visitors.",
        ),
        (
            "Connect the brown wire to the live terminal and the blue wire to the neutral terminal.",
            "Connect the brown wire to the live terminal, and the blue wire to the neutral one.",
            "Connect the blue wire to the live terminal and the brown wire to the neutral terminal.",
        ),
    ],
)
def test_the_right_words_in_the_wrong_places_fail(gate, evidence, faithful, swapped):
    assert passes(gate, faithful, evidence=[evidence])
    assert not passes(gate, swapped, evidence=[evidence])


DEPOT = [
    "The regional depot in Harlow stores spare parts for the older models and supplies the repair shops of "
    "the southern counties. Night deliveries to the depot were stopped in the spring. The staff canteen was "
    "enlarged to seat the whole day shift.",
    "Warranty claims from business customers are reviewed by Priya Anand and her team before any parts "
    "are sent.",
    "Marketing campaigns, trade fairs and the printed catalogue have been planned by Owen Teller for years.",
]


@pytest.mark.parametrize(
    ("faithful", "altered"),
    [
        (
            "Spare parts for older models are kept at the Harlow depot, "
            "which supplies repair shops in the south.",
            "Spare parts for older models are not kept at the Harlow depot, "
            "which supplies repair shops in the south.",
        ),
        (
            "Before parts go out, business customers' warranty claims are reviewed "
            "by Priya Anand and her team.",
            "Before parts go out, business customers' warranty claims are reviewed "
            "by Owen Teller and his team.",
        ),
        (
            "Night deliveries to the depot were stopped in the spring, and the staff canteen was enlarged.",
            "Night deliveries to the depot were stopped in the spring "
            "because the staff canteen was enlarged.",
        ),
    ],
    ids=["negation", "name", "cause"],
)
def test_one_change_to_a_long_sentence_fails(gate, faithful, altered):
    assert passes(gate, faithful, "What is known about the depot?", DEPOT)
    assert not passes(gate, altered, "What is known about the depot?", DEPOT)


@pytest.mark.parametrize(
    ("evidence", "faithful", "altered"),
    [
        ("The milk is heated to 161 °F.", "The milk is heated to 161°F.", "The milk is heated to 161°C."),
        ("The kiln is at 950 degrees Celsius.", "The kiln is at 950°C.", "The kiln is at 905°C."),
        ("The ramp is set at 35 °.", "The ramp is set at 35°.", "The ramp is set at 53°."),
        ("The deposit is 125 euros.", "The deposit is €125.", "The deposit is €25."),
        (
            "3 Slide the left latch over the hook.4 Close the lid.",
            "Next, slide the left latch over the hook.",
            "Next, slide the right latch over the hook.",
        ),
        ("2 USB printers can be attached.", "Two USB printers can be attached.", "3 can be attached."),
        ("12 Danish crews are entered.", "12 Danish crews are entered.", "21 Danish crews are entered."),
    ],
)
def test_the_form_of_a_figure_or_a_list_does_not_matter(gate, evidence, faithful, altered):
    assert passes(gate, faithful, evidence=[evidence])
    assert not passes(gate, altered, evidence=[evidence])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The importer can read CSV and JSON files.", True),
        ("The importer reads CSV, JSON and XML files.", False),
        ("TIP: The importer reads CSV files.", True),
        ("Reports are shared through the CMS.", True),
        ("Reports are shared through the CRM.", False),
        ("Exports follow the rules of the World Health Organization.", True),
        ("Exports follow the rules of the World Trade Organization.", False),
        ("Every exported report includes the author, the date and the title.", True),
        ("Every exported report includes the author, the date, signatures and the title.", False),
    ],
)
def test_an_added_acronym_or_list_member_fails(gate, answer, expected):
    evidence = [
        "The importer reads CSV and JSON files. Reports are shared through the content management system.",
        "Exports follow WHO rules. Every exported report includes its title, author and date.",
    ]
    assert passes(gate, answer, evidence=evidence) == expected


def test_a_rule_can_be_given_as_the_reason_in_the_users_case(gate):
    assert passes(gate, "You won't pay for shipping because orders over $50 ship free.", "My order is $80?")
    assert not passes(gate, "Express shipping costs $12 because the warranty excludes water damage.")


@pytest.mark.parametrize(
    ("evidence", "answer"),
    [
        (
            "A burst pipe flooded the lower car park. This has closed the west entrance to all traffic.",
            "The west entrance is closed to all traffic because a burst pipe flooded the lower car park.",
        ),
        (
            "Never leave the heater on overnight. Dust on the element can start a fire.",
            "Never leave the heater on overnight, because dust on the element can start a fire.",
        ),
    ],
)
def test_a_reason_that_the_evidence_implies_passes(gate, evidence, answer):
    assert passes(gate, answer, evidence=[evidence])


def test_an_item_is_read_against_its_own_evidence_and_not_its_lead_ins(gate):
    evidence = [
        "To register a new fleet vehicle with the county office, book a visit online. Have ready:\n"
        "- Your insurance certificate\n- Your purchase invoice"
    ]
    lead = "To register a new fleet vehicle with the county office, you need:\n- "
    assert passes(gate, lead + "Your insurance certificate", evidence=evidence)
    assert not passes(gate, lead + "Your birth certificate", evidence=evidence)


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
