"""Any of LangChain's decision models as the gate's judge."""

from collections.abc import Mapping
from typing import Any

from langchain_core import decisions, exceptions
from langchain_core.runnables import ensure_config

from clef_judge import ClefError, ConfigError, Decision, JudgeError, Reason
from clef_judge.adapters import DecisionJudge, Flow, Meter, Request, Step, read_decision
from langchain_clef._decision_model import ClefDecisionModel
from langchain_clef._scope import Operators, QuietScope, is_quiet

_REASONS: dict[type[Exception], Reason] = {
    exceptions.ModelAuthenticationError: Reason.AUTHENTICATION,
    exceptions.ModelPermissionDeniedError: Reason.AUTHENTICATION,
    exceptions.ModelRateLimitError: Reason.RATE_LIMITED,
    exceptions.ContextOverflowError: Reason.TOO_LARGE,
    exceptions.ModelInvalidRequestError: Reason.REQUEST_REFUSED,
    exceptions.ModelNotFoundError: Reason.REQUEST_REFUSED,
}


class DecisionModelJudge(DecisionJudge):
    """Judges with a `BaseDecisionModel`, whose answers are validated as Clef's are.

    Args:
        model: The decision model. Retries are its own business.
        usd_per_million_tokens: Its price, which a budget in dollars needs.
        options: `context_window` (16,384 by default), `receipt` and `threshold`, as for `ClefJudge`.
    """

    def __init__(
        self,
        model: decisions.BaseDecisionModel,
        *,
        usd_per_million_tokens: float | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(model, decisions.BaseDecisionModel):
            raise ConfigError(f"model must be a BaseDecisionModel, not {type(model).__name__}.")
        super().__init__(**options)
        self.model, self.usd_per_million_tokens = model, usd_per_million_tokens

    @property
    def identity(self) -> Mapping[str, Any]:
        model = self.model
        endpoint = model.client.endpoint if isinstance(model, ClefDecisionModel) else type(model).__qualname__
        return {"model": model.model, "endpoint": endpoint, **super().identity}

    def send(self, request: Request, meter: Meter) -> Flow[Decision]:
        questions = {
            name: decisions.Choice.model_validate({"instructions": q.instructions, "criteria": q.criteria})
            for name, q in request.questions.items()
        }
        asked: Any = {"state": request.state, "questions": questions}
        if is_quiet():
            step = Step(lambda: self.model.invoke(asked), lambda: self.model.ainvoke(asked))
        else:  # A bare `gate.run` inside a graph: the call's start event would carry the draft.
            step = QuietScope(ensure_config(), Operators()).invoke(self.model, asked)
        try:
            response = yield from meter.spend(request.most_tokens, step, lambda r: request.billed(_tokens(r)))
        except exceptions.ModelError as error:
            if isinstance(error, ClefError):
                raise
            reason = next(
                (_REASONS[k] for k in type(error).__mro__ if k in _REASONS), Reason.JUDGE_UNAVAILABLE
            )
            failure = JudgeError(f"{type(self.model).__name__} failed with {type(error).__name__}.", reason)
        else:
            answers = {name: vars(answer) for name, answer in response.answers.items()}
            reply = {
                "answers": answers,
                "usage": {"input_tokens": _tokens(response)},
                "model": response.model,
            }
            return read_decision(reply, request.questions)
        raise failure  # Out here, since the provider's message may quote the draft.

    def __repr__(self) -> str:
        return f"DecisionModelJudge({type(self.model).__name__}(model={self.model.model!r}))"


def _tokens(response: decisions.ClassifierResponse) -> int | None:
    """LangChain turns a count that was not reported into 0."""
    return (response.usage["input_tokens"] or None) if response.usage else None
