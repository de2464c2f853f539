"""A policy stays valid while its fingerprint matches, so verdict logic must not change under one.

If a change can alter a verdict, raise the version in the source and pin the new pair here. If it cannot,
pin the new digest under the same version. The embedded judge has such a test of its own.
"""

import hashlib
import re
from pathlib import Path

import pytest

import clef_judge
from clef_judge import ClefJudge, Gate
from clef_judge.testing import FakeJudge

SOURCES = {
    "block_cutting": ["_layout", "_outline", "_markers", "_blocks", "_draft", "_limits"],
    "checks": ["_structure", "_quotations", "_verdict", "_case", "_prune", "_prompts", "_run", "_judge"],
    "judge.question_wording": ["clef/_wording", "clef/_receipt"],
    "judge.state_layout": ["clef/_wording", "_quoting", "_evidence", "clef/_tokens"],
}
PINNED = {
    "block_cutting": (1, "06aa7d7eb8bc"),
    "checks": (1, "ef55fda9efa0"),
    "judge.question_wording": (1, "72edaf9c871e"),
    "judge.state_layout": (1, "9b5dcf9237d0"),
}


def digest(modules):
    """Of the code without its docstrings, comment lines, imports and spacing."""
    texts = [
        (Path(clef_judge.__file__).parent / f"{name}.py").read_text(encoding="utf-8") for name in modules
    ]
    code = re.sub(r'(?s:""".*?""")|^ *#.*|^(from|import) .*', "", "\n".join(texts), flags=re.MULTILINE)
    return hashlib.sha256("".join(code.split()).encode()).hexdigest()[:12]


@pytest.mark.parametrize("field", SOURCES)
def test_logic_has_not_changed_under_its_version(field):
    fingerprint = Gate(ClefJudge(url="http://127.0.0.1:9/never-called")).fingerprint
    assert (fingerprint[field], digest(SOURCES[field])) == PINNED[field], __doc__


def test_the_libraries_still_cut_sentences_as_they_did():
    sentences = [
        "Dr. Lee of Acme Inc. paid $3.50, i.e. the list price.",
        'She said "Stop. Now."',
        "See example.com/a.html (or call 555.0100).",
        "Is it v2.1?",
        "Yes!",
    ]
    judge = FakeJudge()
    Gate(judge).check(question="?", evidence=["x"], answer=" ".join(sentences))
    assert [block.text for block in judge.cases[0].blocks] == sentences


@pytest.mark.parametrize("options", [{"require_citations": True}, {"pipeline_version": "2"}])
def test_settings_that_affect_verdicts_are_in_the_fingerprint(options):
    assert Gate(FakeJudge(), **options).fingerprint != Gate(FakeJudge()).fingerprint
