import json
from pathlib import Path

import pytest

from clef_judge.testing import Fault
from tests.bridge import BAD, EVIDENCE, GOOD, QUESTION


@pytest.fixture
def check(cli, server):
    Path("orme.txt").write_text(EVIDENCE[0])
    return lambda *arguments: cli("check", "--url", server.url, "-q", QUESTION, *arguments)


def test_exit_codes_tell_pass_fail_and_error_apart(check, server):
    passed, failed = check("-a", GOOD, "orme.txt"), check("-a", BAD, "orme.txt")
    server.fail_next(Fault.error(401, 10000))
    broken = check("-a", GOOD, "orme.txt")
    assert (passed.code, failed.code, broken.code) == (0, 1, 2)
    assert ("PASS" in passed.out, "contradicted" in failed.out, "token was refused" in broken.err) == (
        True,
    ) * 3


def test_json_is_printed_for_verdicts_and_errors(check, server):
    verdict = json.loads(check("-a", "It opened in 1899 [orme.txt].", "orme.txt", "--json").out)
    assert (verdict["passed"], verdict["checks"][0]["sources"]) == (False, [1])
    server.fail_next(Fault.half_json())
    assert json.loads(check("-a", GOOD, "orme.txt", "--json").out)["error"]["reason"] == "malformed_verdict"


def test_files_saved_on_windows_read_as_clean_ones(check, server):
    for encoding, newline in [("utf-8", "\n"), ("utf-8-sig", "\r\n")]:
        Path("é e.txt").write_text("Café\nopened in 1932.\n", encoding=encoding, newline=newline)
        Path("answer.md").write_text(f"Dates:\n- {GOOD}\n", encoding=encoding, newline=newline)
        assert check("--answer-file", "answer.md", "é e.txt").code == 0
    assert server.requests[0].body == server.requests[1].body


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Café".encode("cp1252"), "not UTF-8"),
        ("Cafe".encode("utf-16"), "not UTF-8"),
        ("Cafe".encode("utf-16-le"), "UTF-16"),
        (b"x" * 2_000_001, "the limit is 2,000,000"),
        (None, "No such file"),
    ],
    ids=["cp1252", "utf-16", "utf-16-le", "huge", "missing"],
)
def test_an_unreadable_file_is_named_with_its_cause(check, content, cause):
    if content:
        Path("notes.txt").write_bytes(content)
    result = check("-a", GOOD, "notes.txt")
    assert (result.code, "notes.txt" in result.err, cause in result.err) == (2, True, True)


def test_a_file_name_is_not_judged_as_if_it_were_the_answer(check):
    result = check("-a", "orme.txt", "orme.txt")
    assert (result.code, "--answer-file" in result.err) == (2, True)


def test_an_answer_cannot_act_on_the_terminal(check):
    printed = check("-a", "[red]Yes[/red]\x1b[2J\u202e", "orme.txt").out
    assert "[red]Yes[/red]" in printed
    assert not {"\x1b", "\u202e"} & set(printed)


def test_the_token_for_url_comes_from_its_own_variable(check, hosted, monkeypatch):
    check("-a", GOOD, "orme.txt")
    monkeypatch.setenv("CLEF_API_TOKEN", "own")
    check("-a", GOOD, "orme.txt")
    assert [request.headers.get("authorization") for request in hosted.requests] == [None, "Bearer own"]
