"""The gate's checks as an evaluator for `langsmith.evaluate`."""

from typing import Any

from langchain_core.messages import convert_to_messages
from langsmith.evaluation import EvaluationResult, EvaluationResults, RunEvaluator
from langsmith.schemas import Example, Run

from clef_judge import ClefError, ConfigError, Gate, InputError, Verdict
from clef_judge.adapters import Flow, adrive, check_flow, describe_failure, drive
from langchain_clef._capture import CONTEXT_KEYS
from langchain_clef._conversation import Selector, ensure_selectors, read_input, select
from langchain_clef._evidence import as_sources
from langchain_clef._output import find_answer, text_of
from langchain_clef._session import FactsOption, fixed_facts, read_facts
from langchain_clef._tool_results import tool_results


class ClefRunEvaluator(RunEvaluator):
    """Scores each run's answer as `clef_passed` and `clef_score`. One that cannot be judged gets no score.

    Args:
        gate: Any gate. Nothing is repaired, released or recorded.
        question: A key of the example's inputs, or a function of them.
        evidence: A key of the outputs or the inputs, or a function of `(inputs, outputs)`.
        answer: A key of the outputs, or a function that picks the answer out of them.
        history: A key of the inputs, or a function of them.
        facts: What the application vouches for, or a function of the inputs that gives it.
    """

    def __init__(
        self,
        *,
        gate: Gate,
        question: Selector | None = None,
        evidence: Selector | None = None,
        answer: Selector | None = None,
        history: Selector | None = None,
        facts: FactsOption = None,
    ) -> None:
        if not isinstance(gate, Gate):
            raise ConfigError("gate must be a Gate, such as Gate(ClefJudge()).")
        ensure_selectors(question=question, evidence=evidence, answer=answer, history=history)
        self._gate, self._question, self._history = gate, question, history
        self._evidence, self._answer, self._facts = evidence, answer, fixed_facts(facts)

    def evaluate_run(self, run: Run, example: Example | None = None, *_: Any, **__: Any) -> EvaluationResults:
        return drive(self._evaluate(run, example))

    async def aevaluate_run(
        self, run: Run, example: Example | None = None, *_: Any, **__: Any
    ) -> EvaluationResults:
        return await adrive(self._evaluate(run, example))

    def _evaluate(self, run: Run, example: Example | None) -> Flow[EvaluationResults]:
        try:
            verdict = yield from self._check((example or run).inputs or {}, run.outputs or {})
        except ClefError as error:
            comment = f"Not judged ({error.reason.value}): {error}"
            keys = ("clef_passed", "clef_score")
            return {
                "results": [EvaluationResult(key=key, comment=comment, extra={"error": True}) for key in keys]
            }
        failures = "\n".join(map(describe_failure, verdict.failures)) or None
        return {
            "results": [
                EvaluationResult(key="clef_passed", score=verdict.passed, comment=failures),
                EvaluationResult(key="clef_score", score=verdict.score),
            ]
        }

    def _check(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> Flow[Verdict]:
        outputs = _with_messages(outputs)
        question, history = read_input(inputs, self._question, self._history)
        if question is None:
            raise InputError("No question was found in the inputs. Say where it is with question=.")
        answer = text_of(find_answer(outputs, self._answer))
        key = next((key for key in CONTEXT_KEYS if key in outputs or key in inputs), None)
        if selector := self._evidence or key:
            evidence = select("evidence", selector, inputs, outputs)
        elif "messages" in outputs:
            evidence = tool_results(outputs["messages"])
        else:
            raise InputError(
                "No evidence was found. Return it as 'context', or say where it is with evidence=."
            )
        passages = [source.passage for source in as_sources(evidence)]
        facts = read_facts(self._facts, inputs)
        return (yield from check_flow(self._gate, question, answer, passages, history, facts))


def _with_messages(outputs: dict[str, Any]) -> dict[str, Any]:
    """A run that was read back from LangSmith has its messages as dicts."""
    try:
        return outputs | {"messages": convert_to_messages(outputs["messages"])}
    except (KeyError, TypeError, ValueError, NotImplementedError):
        return {key: value for key, value in outputs.items() if key != "messages"}
