import pytest

from clef_judge import Gate
from clef_judge.testing import FakeJudge
from tests.bridge import BAD, GOOD, both_styles, run_sync


def pruning(judge=None, **options):
    return Gate(judge or FakeJudge(reject=["1899"]), release="unqualified", repair="prune", **options)


@both_styles
@pytest.mark.parametrize(
    ("draft", "pruned"),
    [
        (f"{GOOD} {BAD} It stands.", f"{GOOD} It stands."),
        (f"{BAD}\n\n{GOOD}", GOOD),
        ("Facts:\n- 1899\n- 1932\n- stone", "Facts:\n- 1932\n- stone"),
        (f"Dates:\n- 1899\n\n{GOOD}", GOOD),
        ("| a | b |\n|---|---|\n| x | 1899 |\n| y | 1932 |", "| a | b |\n|---|---|\n| y | 1932 |"),
        (f"It fell [7]. {GOOD}", GOOD),
        (f"{GOOD}\n\n{BAD} It stands.", f"{GOOD}\n\nIt stands."),
        ("## Yes\nBooks.\n\n## No\nSuch as:\n- 1899\n\nFood.", "## Yes\nBooks.\n\n## No\n\nFood."),
        ("# A\n- x\n\n# B\n## C\n- 1899\n## D\n- y", "# A\n- x\n\n# B\n## D\n- y"),
        ("- Books are in.\n  - New\n- 1899 is out.\n  - Food\n- Toys", "- Books are in.\n  - New\n- Toys"),
        ("Yes:\na) Books\n\nNo:\na) 1899\nb) Food", "Yes:\na) Books\n\nNo:\nb) Food"),
        ("Fine.\n\n- No:\n  - 1899\n- Books are in", "Fine.\n\n- Books are in"),
        ("- No:\n  - 1899\n  - Socks", "- No:\n  - Socks"),
    ],
)
def test_prune_deletes_failed_blocks_and_rechecks_the_rest(run, draft, pruned):
    gate = pruning()
    outcome = run(gate, draft=draft)
    assert (outcome.answer, outcome.repaired) == (pruned, True)
    assert gate.judge.cases[-1].draft == pruned


@pytest.mark.parametrize("script", [{"block.0": "contradicted"}, {"global.counterevidence": "fail"}])
def test_prune_abstains_when_it_would_delete_all_or_nothing(script):
    gate = pruning(FakeJudge(script=script))
    assert run_sync(gate, draft=GOOD).status == "abstained"
    assert len(gate.judge.cases) == 1


def test_prune_does_not_leave_one_condition_of_two():
    assert run_sync(pruning(), draft="Yes, if:\n- you are a member, and\n- it is 1899.").status == "abstained"


def test_structured_blocks_stay_whole_with_their_citations():
    draft = {"blocks": [{"text": text, "citations": [1]} for text in ("It opened. In 1932.", "Or 1899.")]}
    assert run_sync(pruning(require_citations=True), draft=draft).answer == "It opened. In 1932. [1]"
