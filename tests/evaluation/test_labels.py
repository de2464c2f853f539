import csv
import io
import json
from dataclasses import replace

import pytest

from clef_judge import Gate, InputError, Passage
from clef_judge.evaluation._labels import group_numbers, read_labels
from clef_judge.store import Store
from clef_judge.store._export import write_label_file
from clef_judge.testing import FakeJudge

HEADER = ["id", "question", "evidence", "answer", "grounded"]
ROWS = [
    [
        "a",
        "Can I return it?",
        '["Members may; others, no.", "Café \\"Ünï\\""]',
        'Yes, "members"\ncan.',
        "true",
    ],
    ["b", "", '["Open 9–5."]', "Always open.", "false"],
]
EXPECTED = [
    ("a", "Can I return it?", ["Members may; others, no.", 'Café "Ünï"'], 'Yes, "members"\ncan.', True),
    ("b", "", ["Open 9–5."], "Always open.", False),
]
OBJECTS = [dict(zip(HEADER, values, strict=True)) for values in EXPECTED]


def as_csv(rows, **options):
    buffer = io.StringIO()
    csv.writer(buffer, **options).writerows(rows)
    return buffer.getvalue()


def with_labels(yes, no):
    return as_csv([HEADER, [*ROWS[0][:-1], yes], [*ROWS[1][:-1], no]])


def as_lines(objects):
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in objects)


@pytest.fixture
def read(tmp_path):
    def read_content(content):
        path = tmp_path / "labels"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labels(path).examples

    return read_content


CLEAN = as_csv([HEADER, *ROWS])
SAME = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "semicolons": as_csv([HEADER, *ROWS], delimiter=";"),
    "spaces after commas": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "tabs": as_csv([HEADER, *ROWS], delimiter="\t"),
    "sep line": "sep=;\r\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "all quoted": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "header case": as_csv([[f" {name.title()} " for name in HEADER], *ROWS]),
    "title and blanks": as_csv([["Labels, June"], [], HEADER, [], ROWS[0], [""] * 5, ROWS[1], [" "]]),
    "extra columns": as_csv([[*HEADER, "notes", "", ""], *([*row, "x", "", ""] for row in ROWS)]),
    "repeated header": as_csv([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "TRUE": with_labels("TRUE", "FALSE"),
    "yes": with_labels(" Yes ", "no"),
    "1": with_labels("1", "0"),
    "pandas": as_csv([HEADER, *([*map(str, values[:-1]), float(values[-1])] for values in EXPECTED)]),
    "json lines": as_lines(OBJECTS),
    "json lines from windows": "\ufeff\r\n" + as_lines(OBJECTS).replace("\n", "\r\n\r\n"),
    "json list": json.dumps(OBJECTS, indent=2),
    "json keys and nulls": as_lines(
        {k.upper(): v or (0 if v is False else None) for k, v in o.items()} for o in OBJECTS
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them_read_the_same(read, name):
    assert [(e.id, e.question, e.evidence, e.answer, e.grounded) for e in read(SAME[name])] == EXPECTED


def changed(**fields):
    return as_lines([OBJECTS[0], {**OBJECTS[1], **fields}])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
        ("", "no rows"),
        (as_csv([HEADER]), "no rows"),
        (CLEAN.replace("grounded", "label"), "header lacks 'grounded'"),
        (as_lines(OBJECTS).replace('"question"', '"query"'), "no row has 'question'"),
        (with_labels("true", ""), r"row 3: 'grounded' is empty \(1 of 2"),
        (with_labels("true", "maybe"), "row 3: 'grounded' is 'maybe'"),
        (with_labels("0.5", "no"), "row 2: 'grounded' is '0.5'"),
        (CLEAN + "c,Q,E,Yes, it is,true\n", "row 4 has 6 cells"),
        (CLEAN + 'c,Q,E,"Yes,true\nd,Q,E,No,false\n', "row 4 has a quotation mark"),
        (CLEAN + "c,Q,,A,true\n", "row 4: 'evidence' is empty"),
        (CLEAN + 'c,Q,"[""cut of",A,true\n', "row 4: 'evidence' starts like a list"),
        (CLEAN + "c,Q,['one' 'two'],A,true\n", "row 4: 'evidence' starts like a list"),
        (as_csv([[*HEADER, "Grounded"], [*ROWS[0], "no"]]), "row 2: 'grounded' is given twice"),
        (as_csv([HEADER, *ROWS, ROWS[0]]), "row 4: it repeats row 2"),
        (as_lines(OBJECTS) + '{"id": "c",\n' + as_lines(OBJECTS), "line 3 is not valid JSON"),
        ("# June\n" + as_lines(OBJECTS), "line 2 starts JSON Lines"),
        (as_lines(OBJECTS) + "7\n", "line 3 is not a JSON object"),
        (as_lines(OBJECTS) + "[" * 100_000, "line 3 is nested too deeply"),
        (changed(answer=None), "line 2: 'answer' is missing"),
        (changed(answer=["a"]), "line 2: 'answer' must be text"),
        (changed(evidence=[1]), "line 2: Passage 1 must be"),
        (changed(history="hello"), "line 2: Each turn of history"),
        (changed(repair="retry"), "line 2: 'repair' must be"),
        (changed(spans=[{"start": "x"}]), "line 2: 'spans' must be"),
    ],
    ids=lambda value: value[:30] if len(value) < 45 and isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_row(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("cell", ["Returns are free.", "[1] Returns are free.", "x" * 200_000], ids=len)
def test_plain_text_is_one_passage(read, cell):
    assert read(as_csv([HEADER, ["a", "Q", cell, "A", "1"]]))[0].evidence == [cell]


def test_only_a_guarding_apostrophe_is_removed(read):
    cells = {"'=1+1": "=1+1", "'- item": "- item", "''quoted'": "'quoted'", "'tis so": "'tis so"}
    examples = read(as_csv([HEADER, *(["", "Q", "E", cell, "1"] for cell in cells)]))
    assert [example.answer for example in examples] == list(cells.values())


def test_a_row_without_a_group_is_its_own(read):
    examples = read(as_lines({**OBJECTS[0], "id": None, "group": g} for g in (1, "", "1", None, "x", " X")))
    assert group_numbers(examples) == [0, 1, 0, 2, 3, 3]


@pytest.mark.parametrize("name", ["export.csv", "export.jsonl"])
def test_an_export_reads_back_as_the_runs_saw_it(tmp_path, name):
    inputs = {
        "question": " =HYPERLINK(1)\u2028?",
        "evidence": [Passage("'Members' only;\r\n한국어", "doc", "3"), "+1"],
        "history": [("user", "@you"), ("assistant", "Yes?")],
        "facts": {"tier": "gold"},
    }
    draft, rewrite = "- Anyone can.\r\n- Really.", "'Members' can."
    judge, path = FakeJudge(reject="Anyone"), tmp_path / name
    with Store(f"sqlite:///{tmp_path}/runs.db") as store:
        Gate(judge, release="shadow", store=store).run(**inputs, draft=draft, writer=lambda prompt: rewrite)
        write_label_file(store.sample(5), path)
    if name.endswith("csv"):
        header, cells = csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""))
        cells[header.index("grounded")], cells[header.index("repaired_grounded")] = "FALSE", "TRUE"
        path.write_bytes(as_csv([header, cells]).encode("utf-8-sig"))
    else:
        path.write_text(
            json.dumps(json.loads(path.read_bytes()) | {"grounded": False, "repaired_grounded": True})
        )

    (example,) = read_labels(path).examples
    assert (example.answer, example.grounded) == (draft, False)
    assert (example.repair, example.repaired_answer, example.repaired_grounded) == ("rewrite", rewrite, True)
    Gate(judge).check(**{key: getattr(example, key) for key in inputs}, answer=example.answer)
    assert judge.cases[-1].pack == judge.cases[0].pack
    assert replace(example, grounded=True).content_sha256 == example.content_sha256
