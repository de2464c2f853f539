from datetime import timedelta

import pytest

from clef_judge import ConfigError, Gate, JudgeError, Policy
from clef_judge.evaluation import qualify

REWRITE = {"repair": "rewrite"}


def run(gate, draft, rewrite="It scores 99 points."):
    return gate.run(question="Q?", evidence=["E."], draft=draft, writer=lambda prompt: rewrite)


def said(result):
    return " ".join(result.explanation)


@pytest.fixture
def qualified(labels, scoring_judge):
    def call(rows, judge=None, **options):
        return qualify(Gate(judge or scoring_judge()), labels(rows), **{"max_risk": 0.1, **options})

    return call


@pytest.fixture
def repaired(row):
    def make(label, score=95):
        return row(
            10, False, **REWRITE, repaired_answer=f"It scores {score} points.", repaired_grounded=label
        )

    return make


def test_the_policy_releases_live_what_it_released_in_the_sample(row, qualified, scoring_judge, tmp_path):
    rows = [
        *(row(90) for _ in range(60)),
        *(row(80) for _ in range(20)),
        *(row(60, False) for _ in range(20)),
    ]
    result = qualified(rows, expires_in=timedelta(days=30))
    result.policy.save(tmp_path / "policy.json")
    policy = Policy.load(tmp_path / "policy.json")
    assert (policy.threshold, policy.figures["first_drafts"]["released"]) == (0.8, 80)
    assert policy.expires_at - policy.created_at == timedelta(days=30)
    gate = Gate(scoring_judge(), release=policy)
    outcomes = [run(gate, row["answer"]) for row in rows]
    assert [outcome.qualified for outcome in outcomes] == [row["grounded"] for row in rows]


def test_without_repaired_answers_the_gate_abstains_instead_of_repairing(row, qualified, scoring_judge):
    result = qualified([row() for _ in range(40)])
    assert "abstains instead of repairing" in said(result)
    assert run(Gate(scoring_judge(), release=result.policy), "It scores 10 points.").status == "abstained"


def test_labelled_repairs_are_covered(row, repaired, qualified, scoring_judge):
    policy = qualified([*(row(**REWRITE) for _ in range(40)), *(repaired(True) for _ in range(9))]).policy
    assert (policy.covers_repair, policy.figures["with_repair"]["released"]) == ("rewrite", 49)
    outcome = run(Gate(scoring_judge(), release=policy), "It scores 10 points.")
    assert (outcome.repaired, outcome.qualified) == (True, True)
    assert Gate(scoring_judge(), release=policy, repair="off").repair == "off"
    with pytest.raises(ConfigError, match="repair='rewrite'"):
        Gate(scoring_judge(), release=policy, repair="prune")


def test_bad_repairs_raise_the_threshold_above_them(row, repaired, qualified):
    rows = [*(row(**REWRITE) for _ in range(40)), *(repaired(False, 70) for _ in range(20))]
    assert qualified(rows).policy.threshold == 0.99
    assert qualified(rows, repair="off").policy.threshold == 0.5


def test_good_repairs_cannot_make_up_for_bad_first_drafts(row, repaired, qualified):
    """Turning the repair off keeps a policy valid, and would leave one answer in five bad."""
    rows = [*(row(95, n % 5 > 0, **REWRITE) for n in range(30)), *(repaired(True) for _ in range(150))]
    assert qualified(rows).policy is None


@pytest.mark.parametrize("gap", ["label", "text"])
def test_an_unknown_repair_is_not_covered_or_else_counts_as_bad(row, repaired, qualified, gap):
    unknown = repaired(None) if gap == "label" else row(10, **REWRITE)
    rows = [*(row(**REWRITE) for _ in range(80)), repaired(True), unknown]
    result = qualified(rows)
    assert result.policy.covers_repair is None
    assert unknown["id"] in said(result)
    forced = qualified(rows, repair="rewrite").policy
    assert (forced.covers_repair, forced.figures["with_repair"]["ungrounded"]) == ("rewrite", 1)


def test_an_outage_cannot_hide_bad_answers(row, qualified, scoring_judge):
    rows = [row(grounded=False, answer=f"Long {n}.") if n % 5 == 0 else row() for n in range(60)]
    result = qualified(rows, scoring_judge(lambda case: JudgeError("Slow.") if "Long" in case.draft else {}))
    assert result.policy is None
    assert "failed on: 12" in said(result)


def test_synthetic_rows_never_count(row, qualified):
    result = qualified([*(row() for _ in range(10)), *(row(synthetic=True) for _ in range(90))])
    assert result.policy is None
    assert "10 labels" in said(result)


def test_rows_of_a_group_count_once(row, qualified):
    result = qualified([row(group=n // 6) for n in range(60)])
    assert result.policy is None
    assert "each in a new group" in said(result)


def test_the_order_of_rows_does_not_change_the_draw(row, qualified):
    rows = [row(50 + n % 47, n % 47 > 6, group=n // 3) for n in range(210)]
    first, second = (qualified(order, max_risk=0.2).policy for order in (rows, rows[::-1]))
    assert (first.threshold, first.figures) == (second.threshold, second.figures)


def test_the_labels_that_it_asks_for_are_enough(row, qualified):
    rows = [row() for _ in range(20)]
    result = qualified(rows)
    assert f"About {result.more_labels} more labels" in said(result)
    assert "can certify --max-risk 0.14" in said(result)
    assert qualified([*rows, *(row() for _ in range(result.more_labels))]).policy


@pytest.mark.parametrize(("score", "advice"), [(90, "would not help"), (10, "releases none")])
def test_it_asks_for_no_labels_that_would_not_help(row, qualified, score, advice):
    result = qualified([row(score, n % 2 == 0) for n in range(40)])
    assert (result.policy, result.more_labels) == (None, None)
    assert advice in said(result)


def test_repeated_rows_without_a_group_are_pointed_out(row, qualified):
    assert "evidence: 2." in said(qualified([row(question="Q?", evidence=["E."]) for _ in range(3)]))


@pytest.mark.parametrize(
    "options",
    [{"max_risk": 5}, {"max_risk": 0}, {"max_risk": float("nan")}, {"confidence": 95}, {"expires_in": 3}],
)
def test_bad_options_are_refused(row, qualified, options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        qualified([row()], **options)
