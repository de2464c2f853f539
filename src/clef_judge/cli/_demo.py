"""`clef-judge demo`: example drafts through real chains and a real judge."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from rich.padding import Padding
from rich.text import Text

from clef_judge._case import Assessment, Case
from clef_judge._extras import require
from clef_judge._flow import Flow
from clef_judge._gate import Gate
from clef_judge._judge import Judge
from clef_judge._meter import Meter
from clef_judge._outcome import Outcome, Status
from clef_judge._verdict import validate
from clef_judge.cli._options import JudgeKind, JudgeOption, ModelOption, UrlOption, make_judge
from clef_judge.cli._shop import SCENES, search
from clef_judge.cli._terminal import out, plain, verdict_table


class _Shown(Judge):
    """Prints each verdict. A wrapper gives its caller none, since verdicts hold rejected text."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self.threshold, self.rate_limit = judge, judge.threshold, judge.rate_limit

    @property
    def identity(self) -> Mapping[str, Any]:
        return self._judge.identity

    def assess(self, case: Case, meter: Meter) -> Flow[Assessment]:
        assessment = yield from self._judge.assess(case, meter)
        title = "Example draft" if case.round_id.endswith(".0") else "Example repair"
        _line(title, case.draft)
        out.print(
            Padding(verdict_table(validate(case, assessment, self.threshold)), (0, 0, 0, 2), expand=False)
        )
        return assessment


def demo(judge: JudgeOption = JudgeKind.LOCAL, model: ModelOption = None, url: UrlOption = None) -> None:
    """See one answer released, one repaired and one abstained from, in each framework. Needs no account."""
    modules = ["langchain_core", "llama_index", *(["transformers"] if judge is JudgeKind.LOCAL else [])]
    require("langchain,llamaindex,local", *modules)
    # The core imports no framework, so the adapters offer their chains as plugins.
    frameworks = {entry.name: entry.load() for entry in entry_points(group="clef_judge.demo")}
    out.print("The drafts are scripted examples. The retrieval, the chains and the judge are real.")
    if judge is JudgeKind.LOCAL:
        out.print("Loading the embedded judge; the first run downloads its weights.")
    outcomes: list[Outcome] = []
    shown = _Shown(make_judge(judge, model, url))
    gate = Gate(shown, release="unqualified", deadline=600, on_outcome=outcomes.append, on_error="raise")
    for name, ask in frameworks.items():
        out.rule(name)
        for question, drafts in SCENES:
            out.print()
            _line("Question", question)
            for number, passage in enumerate(search(question), 1):
                _line(f"[{number}] {passage.id}", passage.text, "dim")
            seen = ask(gate, search, question, drafts)
            outcome = outcomes[-1]
            result = outcome.status + (" after a repair" if outcome.repaired else "")
            _line("Outcome", result, "green" if outcome.status is Status.RELEASED else "yellow")
            _line("The user sees", seen)


def _line(title: str, text: str, style: str = "") -> None:
    out.print(Text.assemble((f"{title}: ", "bold"), plain(text), style=style))
