import subprocess
import sys

import clef_judge
import clef_judge.testing


def test_exports_change_only_on_purpose():
    assert " ".join(clef_judge.__all__) == (
        "Budget Check Choice ChoiceAnswer Citation CitedAnswer CitedBlock ClefClient ClefError ClefJudge "
        "ConfigError Decision Gate InputError Judge JudgeError LocalJudge Noul NoulAnswer Outcome Passage "
        "Policy Reason Score ScoreAnswer Status StoreError Usage Verdict"
    )
    assert clef_judge.testing.__all__ == ["FakeJudge", "Fault", "SystemOneServer"]


def test_importing_the_core_loads_nothing_heavy():
    code = "import sys; from clef_judge import *; import clef_judge.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    heavy = {
        "torch",
        "transformers",
        "numpy",
        "sqlalchemy",
        "scipy",
        "langchain_core",
        "langsmith",
        "llama_index",
    }
    assert loaded & heavy == set()
