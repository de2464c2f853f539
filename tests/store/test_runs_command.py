import csv
import json
import re
import stat
import sys
from datetime import UTC, datetime, timedelta

import pytest

from clef_judge import Gate, JudgeError, Passage
from clef_judge._evidence import freeze
from clef_judge.cli import main
from clef_judge.evaluation._labels import read_labels
from clef_judge.store import Store
from clef_judge.testing import FakeJudge
from tests.store.helpers import BAD, EVIDENCE, GOOD, QUESTION, a_record, ask, gate_on, renamed


@pytest.fixture
def runs(sqlite_url, tmp_path, monkeypatch, capsys):
    """Runs `clef-judge runs ...` in a temporary folder, checks its exit status and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, url=sqlite_url, status=0):
        monkeypatch.setattr(
            sys, "argv", ["clef-judge", "runs", *arguments, *(["--store", url] if url else [])]
        )
        with pytest.raises(SystemExit) as caught:
            main()
        printed = "".join(capsys.readouterr())
        assert caught.value.code == status, printed
        return printed

    return invoke


@pytest.fixture
def gate(sqlite_url):
    with Store(sqlite_url) as store:
        yield gate_on(store, release="shadow")


def read_csv(path):
    csv.field_size_limit(2**31 - 1)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_list_show_export_and_prune(runs, store, url):
    gate = gate_on(store)
    passed, failed = ask(gate), ask(gate, BAD)
    lines = runs("list", url=url).splitlines()
    assert re.match(rf"{failed.run_id[:10]} .* abstained +fail 0\.01 +Can I return it\?", lines[1])
    assert re.match(rf"{passed.run_id[:10]} .* released +pass 0\.99", lines[2])
    assert BAD in runs("show", lines[1].split()[0], url=url)
    assert "Wrote 2 runs" in runs("export", "--out", "rows.csv", url=url)
    assert "Deleted 2 runs" in runs("prune", "--older-than", "0d", url=url)
    assert "No runs" in runs("list", url=url)


def test_list_filters_and_prints_json(runs, gate):
    passed, failed, refused = ask(gate), ask(gate, BAD), ask(gate, question=None)

    def ids(*options):
        return [row["id"] for row in json.loads(runs("list", "--json", *options))]

    assert ids("--since", "1h") == [refused.run_id, failed.run_id, passed.run_id]
    assert ids("--limit", "1") == ids("--status", "error") == [refused.run_id]
    assert (ids("--passed"), ids("--failed")) == ([passed.run_id], [failed.run_id])
    assert ids("--mode", "observe") == ids("--since", "2999-01-01") == []
    assert "invalid_input" in runs("list")


def test_an_observed_run_that_was_not_judged_says_so(runs, sqlite_url):
    gate = Gate(FakeJudge(script=JudgeError("The judge is down.")), release="observe", store=sqlite_url)
    outcome = ask(gate)
    gate.flush()
    assert "not judged" in runs("list")
    assert re.search(r"The judge is down\..*Draft: not judged", runs("show", outcome.run_id), re.DOTALL)


def test_show_prints_both_drafts_and_their_checks(runs, gate):
    outcome = ask(gate, BAD, writer=lambda prompt: GOOD, facts=["tier: member"], history=[("user", "Hello")])
    printed = runs("show", outcome.run_id)
    parts = ["withheld (shadow)", "user: Hello", QUESTION, "tier: member", EVIDENCE[0], "Draft: failed", BAD]
    parts += ["contradicted", "Repaired draft: passed", GOOD, "supported"]
    assert re.search(".*".join(map(re.escape, parts)), printed, re.DOTALL)
    assert [one["draft"] for one in json.loads(runs("show", outcome.run_id, "--json"))["rounds"]] == [
        BAD,
        GOOD,
    ]
    assert "has no run 0123" in runs("show", "0123" * 8, status=2)


def test_stored_text_cannot_act_on_the_terminal(runs, gate):
    text = "\x1b[2J\x9b\u202e\x00[/bold] :smile: hi"
    outcome = ask(gate, text, question=text, evidence=[Passage(text, text, text)], facts=[text])
    for command in (
        ["list"],
        ["show", outcome.run_id],
        ["list", "--json"],
        ["show", outcome.run_id, "--json"],
    ):
        assert not set(runs(*command)) & set("\x1b\x9b\u202e\x00")
    assert "[/bold] :smile: hi" in runs("show", outcome.run_id)


@pytest.mark.parametrize(
    "command", [["list"], ["show", "ab"], ["export", "--out", "a.csv"], ["prune", "--older-than", "1d"]]
)
def test_a_mistyped_path_creates_nothing(runs, tmp_path, command):
    assert "rnus.db: No such file" in runs(*command, url="sqlite:///rnus.db", status=2)
    assert not list(tmp_path.iterdir())


def test_the_url_can_stay_out_of_the_command_line(runs, gate, sqlite_url, monkeypatch):
    ask(gate)
    monkeypatch.setenv("CLEF_STORE", sqlite_url)
    assert QUESTION in runs("list", url=None)


def test_export_writes_the_agreed_columns_and_no_verdict(runs, gate, tmp_path):
    inputs = {
        "evidence": [Passage("Grüße\u2028", "a", "1"), "b"],
        "history": [("user", "Hi")],
        "facts": ["f"],
    }
    repaired, simple = ask(gate, BAD, writer=lambda prompt: GOOD, **inputs), ask(gate)
    runs("export", "--out", "rows.jsonl")
    runs("export", "--out", "rows.csv")

    rows = {row["id"]: row for row in read_lines(tmp_path / "rows.jsonl")}
    assert rows[repaired.run_id] == {
        "id": repaired.run_id,
        "group": None,
        "question": QUESTION,
        "evidence": [
            {"text": "Grüße\u2028", "id": "a", "version": "1"},
            {"text": "b", "id": None, "version": None},
        ],
        "history": [{"role": "user", "content": "Hi"}],
        "facts": ["f"],
        "answer": BAD,
        "grounded": None,
        "repaired_answer": GOOD,
        "repair": "rewrite",
        "repaired_grounded": None,
        "replay": None,
    }
    expected = {"evidence": EVIDENCE, "history": [], "repaired_answer": None, "repair": "rewrite"}
    assert {name: rows[simple.run_id][name] for name in expected} == expected

    assert (tmp_path / "rows.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert list(rows.values()) == [
        {name: json.loads(cell) if cell.startswith("[") else cell or None for name, cell in row.items()}
        for row in read_csv(tmp_path / "rows.csv")
    ]
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("rows.*")} == {0o600}


@pytest.mark.parametrize("text", ["=1+1", "+1", "- Item", "@SUM(A1)", "\t=1", "\r=1", "'quoted'"])
def test_text_stays_text_in_a_spreadsheet(runs, gate, tmp_path, text):
    ask(gate, text + " Anyone.", question=text, writer=lambda prompt: text)
    runs("export", "--out", "rows.csv")
    runs("export", "--out", "rows.jsonl")
    [row], [line] = read_csv(tmp_path / "rows.csv"), read_lines(tmp_path / "rows.jsonl")
    assert (row["question"], row["answer"], row["repaired_answer"]) == (
        f"'{text}",
        f"'{text} Anyone.",
        f"'{text}",
    )
    assert line["question"] == text


def test_a_cell_that_excel_would_cut_is_neither_cut_nor_left_out(runs, gate, tmp_path):
    ask(gate, question="x" * 32_767)
    runs("export", "--out", "fits.csv")
    long = "🙂" * 16_384  # Excel counts each of these twice.
    ask(gate, question=long)
    assert "1 of 2 rows" in runs("export", "--out", "rows.csv", status=2)
    assert not list(tmp_path.glob("*rows*"))
    runs("export", "--out", "rows.csv", "--allow-long-cells")
    assert long in [row["question"] for row in read_csv(tmp_path / "rows.csv")]
    runs("export", "--out", "rows.jsonl")


def test_export_is_seeded_and_keeps_an_existing_file(runs, gate, tmp_path):
    for _ in range(30):
        ask(gate)

    def sample(*options):
        runs("export", "--out", "rows.jsonl", "--sample", "10", "--force", *options)
        return read_lines(tmp_path / "rows.jsonl")

    first = sample("--seed", "1")
    assert len(first) == 10
    assert sample("--seed", "2") != first == sample("--seed", "1")
    assert "may hold labels" in runs("export", "--out", "rows.jsonl", status=2)
    assert "No run" in runs("export", "--out", "rows.jsonl", "--force", "--mode", "policy", status=2)
    assert read_lines(tmp_path / "rows.jsonl") == first
    assert ".csv or .jsonl" in runs("export", "--out", "rows.xlsx", status=2)
    assert "does not exist" in runs("export", "--out", "absent/rows.csv", status=2)


def test_export_warns_of_a_mixed_sample(runs, gate, sqlite_url):
    ask(gate)
    assert "Warning" not in runs("export", "--out", "a.csv")
    ask(gate_on(sqlite_url, pipeline_version="2"))
    assert "differ in pipeline_version" in runs("export", "--out", "b.csv")


def test_prune_reads_ages_and_dates_and_refuses_the_rest(runs, sqlite_url):
    with Store(sqlite_url) as store:
        for days in (0, 10, 40):
            store.save(renamed(a_record(), started_at=datetime.now(UTC) - timedelta(days=days)))
        date = f"{datetime.now(UTC) - timedelta(days=5):%Y-%m-%d}"
        for when, count in [("12h", 2), ("2w", 1), (date, 2)]:
            assert f"Would delete {count} run" in runs("prune", "--older-than", when, "--dry-run")
        for when in ("30", "1m", "-1d", "9" * 20 + "d", "01/02/2027", "2999-01-01"):
            runs("prune", "--older-than", when, status=2)
        runs("prune", status=2)
        assert store.count() == 3
        assert "Deleted 1 run " in runs("prune", "--older-than", "30d")
        assert store.count() == 2


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_a_labelled_export_reads_back_as_it_was_recorded(runs, gate, sqlite_url, tmp_path, name):
    texts = [
        "=1+1",
        "- Item",
        "'Twas",
        "''",
        "\rA",
        'A;"B"\r\nC\rD',
        " pad ",
        "\x00\x85\u2028返品",
        "[1]",
        "007",
        "",
    ]
    for text in texts:
        inputs = {"evidence": [Passage(text, "a"), "b"], "history": [("user", text)], "facts": [text]}
        ask(
            gate, f"{text} Anyone.", question=text, writer=lambda prompt, text=text: f"{text} Fine.", **inputs
        )
    ask(gate, evidence=[])
    ask(gate, "")
    runs("export", "--out", name)

    path = tmp_path / name
    if name.endswith(".csv"):
        rows = read_csv(path)
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, rows[0])  # Quotes only where needed, as a spreadsheet does.
            writer.writeheader()
            writer.writerows(row | {"grounded": "no"} for row in rows)
    else:
        path.write_bytes(path.read_bytes().replace(b'"grounded": null', b'"grounded": false'))

    examples = read_labels(path).examples
    assert len(examples) == len(texts) + 2
    with Store(sqlite_url) as store:
        for example in examples:
            record = store.get(example.id)
            assert freeze(example.question, example.evidence, example.history, example.facts) == record.pack
            drafts = [example.answer, example.repaired_answer][: len(record.rounds)]
            assert drafts == [one.draft for one in record.rounds]
