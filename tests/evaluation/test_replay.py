"""Evaluation must judge a draft as the live gate did, or a policy would vouch for another gate."""

import csv
import json

import pytest

from clef_judge import Budget, Gate, InputError, JudgeError, Reason
from clef_judge.adapters import drive, run_flow
from clef_judge.evaluation import evaluate, qualify
from clef_judge.evaluation._labels import read_labels
from clef_judge.store import Store
from clef_judge.store._export import write_label_file
from clef_judge.testing import FakeJudge


@pytest.fixture(params=["csv", "jsonl"])
def exported(request, tmp_path):
    """Runs drafts in shadow mode, and gives their export with all but "Free" answers labelled grounded."""

    def export(judge, drafts, conversational=False, **options):
        path = tmp_path / f"export.{request.param}"
        with Store(f"sqlite:///{tmp_path}/runs.db") as store:
            gate = Gate(judge, release="shadow", store=store, **options)
            for number, draft in enumerate(drafts):
                evidence = [] if draft == "Hello!" else [f"Item {number}."]
                drive(run_flow(gate, f"Q{number}", evidence, draft, conversational=conversational))
            write_label_file(store.sample(999), path)
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file) if request.param == "csv" else map(json.loads, file))
        rows = [row | {"grounded": "Free" not in row["answer"], "repaired_grounded": True} for row in rows]
        (tmp_path / "labelled.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / "labelled.jsonl"

    return export


def statement(text):
    return {"blocks": [{"text": text, "citations": [1]}]}


def test_structured_drafts_keep_their_blocks(exported):
    # As prose, the bad ones would be rejected for an uncited sentence, which hides them.
    drafts = [statement("It is returnable.")] * 80 + [statement("It is returnable. Free too.")] * 20
    path = exported(FakeJudge(), drafts, require_citations=True)
    gate = Gate(FakeJudge(), require_citations=True)
    assert all(trial.passed for trial in evaluate(gate, path).trials)
    assert qualify(gate, path, max_risk=0.05).policy is None


def test_an_observed_structured_draft_is_recorded_with_its_blocks(tmp_path):
    with Store(f"sqlite:///{tmp_path}/runs.db") as store:
        gate = Gate(FakeJudge(), release="observe", store=store)
        outcome = gate.run(question="?", evidence=["x"], draft=statement("One. Two."))
        gate.flush()
        [first] = store.get(outcome.run_id).rounds
    assert (first.structured.blocks[0].text, first.verdict.checks[0].text) == ("One. Two.", "One. Two. [1]")


def test_an_edited_answer_is_not_replayed_as_its_old_blocks(exported):
    path = exported(FakeJudge(), [statement("It is returnable.")])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"answer": "It is not."}))
    with pytest.raises(InputError, match="differs from its copy"):
        read_labels(path)


def test_greetings_are_neither_lost_nor_part_of_the_guarantee(exported):
    judge = FakeJudge(no_claims="Hello", reject="Wrong")
    drafts = ["Hello!"] * 10 + ["Fine."] * 30 + ["Fine. Wrong."] * 5
    path = exported(judge, drafts, conversational=True, repair="prune")
    assert sum(trial.passed for trial in evaluate(Gate(judge), path).trials) == 40
    policy = qualify(Gate(judge), path, max_risk=0.2).policy
    assert (policy.covers_repair, policy.figures["with_repair"]["released"]) == ("prune", 35)


def test_rows_that_are_always_cut_do_not_stop_the_run(row, labels, scoring_judge):
    cut = JudgeError("cut", Reason.TRUNCATED)
    judge = scoring_judge(lambda case: cut if "50 points" in case.draft else {})
    report = evaluate(Gate(judge), labels([*(row(50) for _ in range(15)), row()]), concurrency=1)
    assert [trial.error for trial in report.trials] == [*["truncated"] * 15, None]


def test_a_shared_budget_is_charged(row, labels, tmp_path):
    with Store(f"sqlite:///{tmp_path}/runs.db") as store:
        gate = Gate(FakeJudge(tokens=100), store=store, budget=Budget(tokens=100))
        gate.check(question="?", evidence=["x"], answer="x")
        with pytest.raises(JudgeError, match="Budget"):
            evaluate(gate, labels([row()]))
        assert store.count() == 0


@pytest.mark.parametrize(
    ("written", "field", "read"),
    [
        ({"group_id": "g"}, "group", "g"),
        ({"is_synthetic": True}, "synthetic", "from_file"),
        ({"facts": "NA"}, "facts", []),
        ({"repaired_answer": float("nan")}, "repaired_answer", None),
        ({"facts": '{"tier": "gold"}'}, "facts", {"tier": "gold"}),
        ({"evidence": '{"text": "e", "id": "d"}'}, "evidence", [{"text": "e", "id": "d"}]),
        ({"evidence": '{"id": 7, "price": 3}'}, "evidence", ['{"id": 7, "price": 3}']),
    ],
)
def test_cells_as_other_tools_write_them(row, labels, written, field, read):
    assert getattr(read_labels(labels([row(**written)])).examples[0], field) == read


@pytest.mark.parametrize("written", [{"answer": "#NAME?"}, {"evidence": '{"one","two"}'}])
def test_cells_that_another_tool_spoiled_are_refused(row, labels, written):
    with pytest.raises(InputError, match="line 1"):
        read_labels(labels([row(**written)]))
