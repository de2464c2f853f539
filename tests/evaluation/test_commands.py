import hashlib
import json
import re

import pytest

from clef_judge import ClefJudge, ConfigError, Gate, Policy


def test_eval_prints_a_table_and_writes_the_page(cli, row, labels, tmp_path):
    rows = [row(90), row(90, False), row(10, False), row(id="\x1b[2J[bold]", answer="x" * 100_001)]
    result = cli("eval", labels(rows), "--html", tmp_path / "report.html")
    line = next(line for line in result.stdout.splitlines() if line.startswith("Bad answers"))
    assert re.findall(r"[\d.]+%", line) == ["100.0%", "100.0%", "50.0%", "50.0%"]
    assert "\\x1b[2J[bold]" in result.stdout
    assert "Risk-coverage" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_eval_json_is_alone_on_stdout_and_holds_no_text(cli, row, labels):
    result = cli("eval", labels([row(90), row(10, False), row()]), "--json", "--sample", 2)
    assert json.loads(result.stdout)["data"]["rows"] == 2
    assert "Team" not in result.stdout


def test_a_dry_run_shows_the_cost_and_spends_nothing(cli, server, row, labels):
    cli("eval", labels([first := row()]))
    result = cli("eval", labels([first, row(), row()]), "--dry-run")
    assert (result.exit_code, len(server.requests)) == (0, 1)
    assert "2 first drafts still need the judge. Expected cost: about" in result.stderr


def test_qualify_writes_a_policy_for_exactly_that_gate(cli, server, row, labels, tmp_path):
    path, out = labels(row(answer=f"Cited {n} [1].") for n in range(30)), tmp_path / "policy.json"
    result = cli(
        "qualify",
        path,
        "--max-risk",
        0.1,
        "--out",
        out,
        "--pipeline-version",
        7,
        "--require-citations",
        "--no-receipt",
    )
    assert result.exit_code == 0
    assert Policy.load(out).data_sha256 == hashlib.sha256(path.read_bytes()).hexdigest()

    judge, settings = (
        ClefJudge(url=server.url, receipt=False),
        {"pipeline_version": "7", "require_citations": True},
    )
    outcome = Gate(judge, release=out, **settings).run(question="Q?", evidence=["E."], draft="So [1].")
    assert outcome.qualified
    for name, other in {"pipeline_version": "8", "require_citations": False}.items():
        with pytest.raises(ConfigError, match=name):
            Gate(judge, release=out, **settings | {name: other})


def test_qualify_fails_and_writes_nothing_when_the_labels_are_too_few(cli, row, labels, tmp_path):
    result = cli("qualify", labels(row() for _ in range(20)), "--out", tmp_path / "policy.json", "--json")
    assert (result.exit_code, (tmp_path / "policy.json").exists()) == (1, False)
    assert json.loads(result.stdout)["more_labels"] >= 39


@pytest.mark.parametrize(("command", "option"), [("eval", "--html"), ("qualify", "--out")])
def test_a_bad_output_path_is_refused_before_judging(cli, server, row, labels, command, option):
    path = labels([row()])
    for target in (path, path.parent, path.parent / "absent" / "file"):
        with pytest.raises(ConfigError):
            cli(command, path, option, target)
    assert not server.requests
