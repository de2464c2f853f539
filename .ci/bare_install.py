"""With no extra installed, the core works and each optional feature names its extra."""

import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import clef_judge
from clef_judge import ClefJudge, Gate
from clef_judge.testing import SystemOneServer

with SystemOneServer() as server:
    gate = Gate(ClefJudge(url=server.url), release="unqualified")
    assert (
        gate.run(question="When?", evidence=["In 1932."], draft="# 1932\nIn 1932 [1].").status == "released"
    )
assert "site-packages" in clef_judge.__file__
assert (files("clef_judge") / "py.typed").is_file()
assert (files("clef_judge.cli") / "policies/returns.md").is_file()

command = str(Path(sys.executable).with_name("clef-judge"))
for extra, line in [
    ("langchain", [sys.executable, "-c", "import langchain_clef"]),
    ("llamaindex", [sys.executable, "-c", "import llama_index_clef"]),
    ("langchain,llamaindex,local", [command, "demo"]),
    ("local", [command, "check", "--judge", "local", "-q", "When?", "-a", "Now.", __file__]),
    ("store", [command, "runs", "list", "--store", "sqlite:///absent.db"]),
    ("eval", [command, "eval", __file__, "--url", server.url]),
]:
    printed = subprocess.run(line, capture_output=True, text=True).stderr
    assert f'pip install ".[{extra}]"' in printed, printed
print("The bare install works.")
