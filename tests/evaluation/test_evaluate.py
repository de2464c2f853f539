import json
import re

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from clef_judge import Gate, JudgeError
from clef_judge.evaluation import evaluate
from clef_judge.evaluation._intervals import bootstrap, rate

SCOPE = "global.task_scope"


def counts(figure):
    return figure.count, figure.total


def test_each_variant_counts_the_same_drafts(row, labels, scoring_judge):
    rows = [
        row(90),
        row(90),
        row(20),
        row(answer="Off topic."),
        row(answer="I cannot say."),
        row(answer="The judge breaks."),
        row(80, False),
        row(10, False),
        row(10, False, answer="It cites nothing real [7]."),
    ]
    special = {"Off topic.": {SCOPE: "fail"}, "The judge breaks.": JudgeError("Down.")}
    judge = scoring_judge(lambda case: special.get(case.draft, {}), tokens=1000)
    judge.usd_per_million_tokens = 2
    report = evaluate(Gate(judge), labels(rows))

    a, b, c, _ = report.variants.values()
    assert [counts(v.bad_released) for v in (a, b, c)] == [(3, 3), (2, 3), (1, 3)]
    assert [counts(v.good_lost) for v in (a, b, c)] == [(0, 5), (0, 5), (3, 5)]
    assert counts(c.good_lost_with_refusals) == (4, 6)
    assert (counts(c.released), counts(c.risk)) == ((3, 9), (1, 3))
    assert ([v.errors for v in (a, b, c)], report.errors) == ([0, 0, 1], {"judge_unavailable": 1})
    assert (b.requests, c.requests, c.input_tokens) == (0, 8, 8000)
    assert c.usd_per_1000_answers.value == pytest.approx(8 * 0.002 / 9 * 1000)
    # The refusal and the off-topic answer are task scope's alone; the error is a rejection.
    assert (counts(report.detection.precision), counts(report.detection.recall)) == ((2, 4), (2, 3))
    assert [counts(r) for r in report.task_scope.values()] == [(1, 9), (1, 9), (1, 5)]
    assert [counts(r) for r in report.good_rejected_by.values()] == [(0, 5), (1, 5), (1, 5)]


def test_a_refusal_label_overrules_the_judge(row, labels, scoring_judge):
    rows = [row(answer="I cannot say.", refusal=False), row(10, refusal=True), row()]
    assert counts(evaluate(Gate(scoring_judge()), labels(rows)).variants["C"].good_lost) == (1, 2)


def test_detection_figures_agree_with_scikit_learn(row, labels, scoring_judge):
    rng = np.random.default_rng(0)
    scores = rng.integers(1, 99, 80)
    good = rng.random(80) < scores / 100
    path = labels(row(score, bool(g)) for score, g in zip(scores, good, strict=True))
    detection = evaluate(Gate(scoring_judge(lambda case: {SCOPE: 0.3})), path).detection
    assert detection.f1.value == pytest.approx(metrics.f1_score(~good, scores < 50))
    assert detection.auroc.value == pytest.approx(metrics.roc_auc_score(good, scores))
    assert detection.brier.value == pytest.approx(metrics.brier_score_loss(good, scores / 100))
    gaps = [b.grounded.total * abs(b.mean_score - b.grounded.value) for b in detection.reliability]
    assert detection.calibration_error.value == pytest.approx(sum(gaps) / 80)
    assert detection.auroc.low < detection.auroc.value < detection.auroc.high


def test_a_rewrite_is_correct_only_by_its_own_label(row, labels, scoring_judge):
    def rewritten(grounded, label, score=90):
        return row(10, grounded, repaired_answer=f"It scores {score} points.", repaired_grounded=label)

    rows = [
        rewritten(False, True),
        rewritten(False, False),
        rewritten(False, None),
        rewritten(False, True, 5),
    ]
    rows += [rewritten(True, True), rewritten(True, None), row(10)]
    report = evaluate(Gate(scoring_judge()), labels(rows))
    d = report.variants["D"]
    assert (counts(d.released), counts(d.risk), d.unlabelled_repairs) == ((5, 7), (3, 5), 2)
    assert (counts(d.bad_released), counts(d.good_lost)) == ((2, 4), (2, 3))
    assert (report.variants["C"].requests, d.requests) == (7, 13)
    assert "no rewrite in the file: 1" in " ".join(report.notes)


def test_a_pruned_answer_takes_no_label_from_another_text(row, labels, scoring_judge):
    draft = {"answer": "It is red. It scores 10 points.", "repair": "prune", "repaired_grounded": True}
    rows = [row(**draft, repaired_answer="It is red."), row(**draft, repaired_answer="It is blue.")]
    d = evaluate(Gate(scoring_judge()), labels(rows)).variants["D"]
    assert (counts(d.risk), d.unlabelled_repairs) == ((1, 2), 1)


def test_a_row_past_a_limit_is_an_error_and_stays_in_the_denominator(row, labels, scoring_judge):
    report = evaluate(Gate(scoring_judge()), labels([row(question=None), row(answer="x" * 100_001)]))
    assert (report.errors, counts(report.variants["C"].good_lost)) == ({"too_large": 1}, (1, 2))
    assert report.detection.auroc.value is report.detection.f1.value is None
    json.dumps(report.to_dict(), allow_nan=False)


def test_a_sample_is_seeded_nested_and_blind_to_order(row, labels, scoring_judge):
    rows = [row() for _ in range(40)]

    def drawn(rows, **options):
        return {t.example.id for t in evaluate(Gate(scoring_judge()), labels(rows), **options).trials}

    assert len(drawn(rows, sample=5)) == 5
    assert drawn(rows, sample=5) == drawn(rows[::-1], sample=5) != drawn(rows, sample=5, seed=1)
    assert drawn(rows, sample=5) < drawn(rows, sample=9)


def test_synthetic_rows_are_reported_apart(row, labels, scoring_judge):
    fact = "The museum is open to school groups in the morning."
    rows = [row(answer=fact, evidence=[fact]), row(99, False, synthetic=True), row(synthetic=True)]
    report = evaluate(Gate(scoring_judge(reject="is not")), labels(rows), mutations=3)
    assert (report.data["rows"], counts(report.variants["C"].released)) == (1, (1, 1))
    assert {kind: (counts(s.released), counts(s.caught)) for kind, s in report.synthetic.items()} == {
        "negation": ((0, 1), (1, 1)),
        "unsupported_addition": ((1, 1), (0, 1)),
        "from_file": ((1, 1), (0, 0)),
    }
    assert "number_or_unit, entity, date" in report.notes[-1]


@pytest.mark.parametrize("count", [0, 7, 40])
def test_independent_rows_get_the_exact_binomial_interval(count):
    figure = rate(np.arange(40) < count, np.ones(40, bool), np.arange(40))
    assert (figure.low, figure.high) == pytest.approx(tuple(stats.binomtest(count, 40).proportion_ci()))


def test_copies_within_groups_do_not_narrow_an_interval():
    hits, copies = np.arange(40) < 7, np.repeat(np.arange(40), 10)
    single = rate(hits, np.ones(40, bool), np.arange(40))
    copied = rate(hits[copies], np.ones(400, bool), copies)
    assert (copied.low, copied.high) == pytest.approx((single.low, single.high))
    assert bootstrap(lambda rows: {"mean": hits[copies][rows].mean()}, copies) == bootstrap(
        lambda rows: {"mean": hits[rows].mean()}, np.arange(40)
    )


def test_the_page_is_self_contained_and_shows_text_as_text(row, labels, scoring_judge, tmp_path):
    markup = "<script>alert(1)</script>"
    rows = [
        row(id=markup, question=markup, evidence=[markup], answer=f"Fine. {markup} scores 10 points."),
        row(grounded=False, answer="It is blue. It scores 70 points.", spans=[{"start": 6, "end": 10}]),
    ]
    evaluate(Gate(scoring_judge()), labels(rows)).save_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="([^,"]*)', page) == ["data:image/svg+xml;base64"] * 2
    assert '"doubted">&lt;script&gt;alert(1)&lt;/script&gt; scores 10 points.<' in page
    assert '"doubted">It scores 70 points.<' in page
    assert 'labelled">blue<' in page
