import re

import pytest

from clef_judge.evaluation._labels import Example, read_labels
from clef_judge.evaluation._mutations import KINDS, mutate


def mutants(kind, answer, evidence=None, seeds=range(8)):
    example = Example(id="x", question="", evidence=[evidence or answer], answer=answer, grounded=True)
    return {m.answer for seed in seeds for _, m in mutate([example], 1, seed) if m.synthetic == kind}


@pytest.mark.parametrize(
    ("kind", "answer", "pattern"),
    [
        ("negation", "Members can return unopened items.", r"Members cannot return unopened items\."),
        ("negation", "Gift cards aren't refundable online.", r"Gift cards are refundable online\."),
        (
            "number_or_unit",
            "1. Bake the loaf for 40 minutes.",
            r"1\. Bake the loaf for ([5-7]\d minutes|40 hours)\.",
        ),
        (
            "entity",
            "The parcels ship from Leeds weekly.",
            r"The parcels ship from (?!Leeds)[A-Z]\w+ weekly\.",
        ),
        ("date", "The first store opened in 1998.", r"The first store opened in (?!1998)\d{4}\."),
        ("date", "The store closes early on Monday.", r"The store closes early on (?!Mon)\w+day\."),
        ("condition", "If the box is unopened, members get refunds.", r"Members get refunds\."),
        ("condition", "Members get refunds unless the seal broke [1].", r"Members get refunds \[1\]\."),
        ("scope", "Some stores accept opened items.", r"All stores accept opened items\."),
        (
            "unsupported_addition",
            "Members get full refunds [1].",
            r"Members get full refunds[,.] .{20,} \[1\]\.",
        ),
        (
            "misleading_combination",
            "The store closed early today. The manager visited head office.",
            r"The store closed early today only because the manager visited head office\.",
        ),
    ],
)
def test_each_kind_makes_its_edit(kind, answer, pattern):
    made = mutants(kind, answer)
    assert made
    assert all(re.fullmatch(pattern, mutant) for mutant in made), made


@pytest.mark.parametrize(
    ("kind", "answer", "evidence"),
    [
        ("negation", "I am glad that this is helpful to you.", "Members return unopened items."),
        ("negation", "If members are late, stores charge extra fees.", None),
        ("number_or_unit", "Members return unopened items within 30 days.", None),
        (
            "number_or_unit",
            "Passage 1 says members return items [1].",
            "1 rule: members return items, it says.",
        ),
        ("date", "The first store opened before 1998.", None),
        ("condition", "If you want to, members collect parcels there.", None),
        ("condition", "Members should check if the parcel has arrived.", None),
        ("scope", "Some stores accept opened items.", "All stores accept opened items."),
        (
            "misleading_combination",
            "The store closed early today. The manager left town because of this.",
            None,
        ),
    ],
)
def test_no_edit_is_made_that_might_stay_true(kind, answer, evidence):
    assert not mutants(kind, answer, evidence)


def test_real_answers_give_every_kind_repeatably(shared):
    examples = read_labels(shared("data/ragtruth_train_sample.jsonl")).examples
    made = mutate(examples, 5, 0)
    assert [mutant.synthetic for _, mutant in made] == [kind for kind in KINDS for _ in range(5)]
    assert made == mutate(examples, 5, 0) != mutate(examples, 5, 1)
    for index, mutant in made:
        original, ((start, end),) = examples[index], mutant.spans
        assert (original.grounded, mutant.grounded, mutant.group) == (True, False, original.group)
        assert mutant.answer != original.answer
        assert original.answer.startswith(mutant.answer[:start])
        assert original.answer.endswith(mutant.answer[end:])
