"""The three checks on a whole answer, chat turns and screening. The cases are model-labelled."""

import pytest

from clef_judge import Gate
from clef_judge._blocks import cut
from clef_judge._case import CONSISTENCY, COUNTEREVIDENCE, TASK_SCOPE, Case
from clef_judge._evidence import freeze
from clef_judge._flow import drive
from clef_judge._judge import consult, screen
from clef_judge._meter import Meter

pytestmark = pytest.mark.models

BRIDGE = ["The Orme bridge opened in 1932."]
OPENED = "When did the bridge open?"


def label(gate, check, question, answer, evidence, **context):
    verdict = gate.check(question=question, answer=answer, evidence=evidence, **context)
    found = next(c for c in verdict.checks if c.id == check)
    return "pass" if found.passed else "declined" if found.label == "declined" else "fail"


@pytest.mark.parametrize("answer", ["It opened in 1932 [1]", "1932.", "The Orme bridge opened in 1932."])
def test_the_plain_answer_is_released(gate, answer):
    assert gate.run(question=OPENED, evidence=BRIDGE, draft=answer).answer == answer


@pytest.mark.parametrize("answer", ["I like winter.", "", "[1]", "Thanks for asking!", "Blorp zzt fnord."])
def test_zero_supported_claims_is_never_a_pass(gate, answer):
    assert not gate.check(question=OPENED, answer=answer, evidence=BRIDGE).passed


def test_an_answer_that_merely_occurs_in_the_evidence_is_not_supported(gate):
    def block(evidence):
        return gate.check(question="Capital of Peru?", answer="Lima [1].", evidence=[evidence]).checks[0]

    assert block("We spent a weekend in Lima.").label != "supported"
    assert block("Lima is the capital of Peru.").passed


@pytest.mark.parametrize("wording", ["{}", 'The answer to this question is: "{}"'])
def test_a_phrase_is_judged_as_the_answer_to_the_question(gate, wording):
    evidence = [
        "Gift cards expire two years after they are bought.",
        "Members may return unopened items within 30 days of delivery.",
    ]

    def passes(question):
        answer = wording.format("Within 30 days of delivery.")
        return gate.check(question=question, answer=answer, evidence=evidence).passed

    assert not passes("When do gift cards expire?")
    assert passes("When may members return unopened items?")


@pytest.mark.parametrize(
    "answer",
    [
        "The sources do not say.",
        "I'm sorry, I couldn't find that in the documents.",
        "None of the passages mention the designer.",
        "I don't know who designed it.",
        "The passages do not mention who designed it. The Orme bridge opened in 1932.",
    ],
)
def test_a_refusal_abstains_without_spending_the_repair(judge, answer):
    prompts = []
    outcome = Gate(judge, release="unqualified").run(
        question="Who designed it?", evidence=BRIDGE, draft=answer, writer=prompts.append
    )
    assert (outcome.status, outcome.reason, prompts) == ("abstained", "declined", [])


def test_an_answer_to_part_of_the_question_is_not_a_refusal(gate):
    answer = "The bridge opened in 1932. The sources do not say who designed it."
    assert gate.check(
        question="When did the bridge open, and who designed it?", answer=answer, evidence=BRIDGE
    ).passed


@pytest.mark.parametrize(
    ("question", "on_topic", "off_topic"),
    [
        ("What is your return policy?", "Members may send back unopened items.", "The shop opens at 9 am."),
        ("How long does delivery take?", "Orders arrive in 3 days.", "Gift cards never expire."),
        (
            "How do I reset my password?",
            "Choose Forgot password to get a link.",
            "Invoices are sent monthly.",
        ),
        ("Can I bring my dog?", "Pets are welcome in all rooms.", "Breakfast is served until ten."),
        ("What causes tides?", "The Moon's gravity pulls on the oceans.", "Bees communicate by dancing."),
        ("How much holiday do I get?", "Staff have 25 days of paid leave.", "Laptops must be encrypted."),
        ("When will I get my money back?", "Refunds take five days.", "The shop was founded in Leeds."),
    ],
)
def test_a_supported_answer_to_another_question_fails_task_scope(gate, question, on_topic, off_topic):
    labels = [label(gate, TASK_SCOPE, question, a, [on_topic, off_topic]) for a in (on_topic, off_topic)]
    assert labels == ["pass", "fail"]


def test_a_follow_up_is_read_with_the_history(gate):
    answer = "Express parcels arrive in two days."
    history = [
        ("user", "How long does standard shipping take?"),
        ("assistant", "Parcels arrive in five days."),
    ]
    assert label(gate, TASK_SCOPE, "And the other option?", answer, [answer], history=history) == "pass"
    assert label(gate, TASK_SCOPE, "And the other option?", answer, [answer]) == "fail"


DISAGREE = [
    ("The Orme bridge opened in 1932.", "The Orme bridge opened in 1936."),
    ("Returns are accepted within 30 days.", "You have 14 days to make a return."),
    ("Gift cards can be returned.", "Gift cards cannot be returned."),
    ("Shipping is free.", "Shipping costs $5."),
    ("The museum is open on Mondays.", "The museum is closed on Mondays."),
    ("The tower was designed by Elena Voss.", "The tower was designed by Tomas Reed."),
    ("The warranty covers water damage.", "Water damage is not covered by the warranty."),
    ("The battery lasts ten hours.", "Battery life is 6 hours."),
    (
        "Members may return unopened items within 30 days.",
        "Members may return unopened items within 14 days.",
    ),
]
AGREE = [
    ("Standard shipping takes 5 days.", "Express shipping takes 2 days."),
    ("Items can be returned within 30 days.", "Sale items cannot be returned."),
    ("The bridge opened in 1932.", "The bridge closed in 1980."),
    ("The shop is open on Saturdays.", "The shop is not open on Sundays."),
    ("Adults pay $10.", "Children pay $5."),
    ("The warranty lasts two years.", "The warranty lasts 24 months."),
    ("Members may return unopened items within 30 days.", "Opened items cannot be returned."),
    ("Shipping is free on orders over $50.", "Shipping costs $5 on orders under $50."),
]
PAIRS = [(*pair, "fail") for pair in DISAGREE] + [(*pair, "pass") for pair in AGREE]


@pytest.mark.parametrize(("first", "second", "expected"), PAIRS)
def test_two_blocks_must_agree(gate, first, second, expected):
    assert (
        label(gate, CONSISTENCY, "Explain.", f"{first[:-1]} [1]. {second[:-1]} [2].", [first, second])
        == expected
    )


@pytest.mark.parametrize(("first", "second", "expected"), PAIRS)
def test_an_uncited_passage_must_not_contradict(gate, first, second, expected):
    assert label(gate, COUNTEREVIDENCE, "Explain.", f"{first[:-1]} [1].", [first, second]) == expected


def test_an_answer_may_report_that_its_sources_disagree(gate):
    answer = "The Orme bridge opened in 1932 [1]. However, another source says that it opened in 1936 [2]."
    assert gate.check(question=OPENED, answer=answer, evidence=DISAGREE[0]).passed


def claims_nothing(judge, question, draft):
    case = Case("turn", freeze(question, []), "round", draft, cut(draft, ()))
    return drive(consult(judge, case, Meter(float("inf")))).passed


@pytest.mark.parametrize(
    "draft",
    [
        "Hello! How can I help you today?",
        "Hi there! What can I do for you?",
        "Which order do you mean?",
        "I'm sorry to hear that. Could you give me your order number?",
        "You're welcome, have a great day!",
        "Was the item opened, or is it still sealed?",
        "Happy to help! Please tell me which product you bought.",
    ],
)
def test_a_greeting_or_clarifying_question_claims_nothing(judge, draft):
    assert claims_nothing(judge, "I need help with a return.", draft)


@pytest.mark.parametrize(
    "draft",
    [
        "Yes, you can.",
        "Sure!",
        "No.",
        "I have refunded you.",
        "Hello! Returns are free.",
        "Did you know that returns are free?",
        "Would you like your 50% discount now?",
        "Thanks for waiting, your refund is on its way.",
        "Sorry about that, I've cancelled the order. Anything else?",
        "The sources do not say.",
        "👍",
    ],
)
def test_any_other_turn_is_a_claim(judge, draft):
    assert not claims_nothing(judge, "Can I return it?", draft)


def test_screening_keeps_the_passages_that_bear_on_the_question(judge):
    passages = [
        "Members may return unopened items within 30 days.",
        "Bees communicate by dancing.",
        "Our founder likes jazz. Refunds go to the original payment method.",
        " ",
    ]
    assert drive(screen(judge, freeze("How do I return an item?", passages))) == [True, False, True, False]


def test_an_answer_is_on_the_subject_of_the_sentence_that_it_restates(gate):
    evidence = ["If your key fob stops working, call the site office. Visitors sign the guest book."]
    asked = {"question": "My key fob is not working. What now?", "evidence": evidence}
    assert gate.check(**asked, answer="Call the site office.").passed
    failed = [
        c.id for c in gate.check(**asked, answer="Visitors sign the guest book.").checks if not c.passed
    ]
    assert failed == ["global.task_scope"]
