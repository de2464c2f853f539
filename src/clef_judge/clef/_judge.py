"""Judges that put a case to a decision model in one call."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from pydantic import SecretStr

from clef_judge._case import Assessment, Case, Ruling
from clef_judge._flow import Flow
from clef_judge._judge import Judge
from clef_judge._limits import MAX_QUESTIONS
from clef_judge._meter import Meter
from clef_judge._settings import ensure, ensure_positive
from clef_judge._verdict import MIN_THRESHOLD, is_probability
from clef_judge.clef._client import ClefClient
from clef_judge.clef._endpoint import DEFAULT_WINDOW
from clef_judge.clef._receipt import RECEIPT, Receipt
from clef_judge.clef._reply import Decision
from clef_judge.clef._request import Request, truncated
from clef_judge.clef._wording import QUESTION_WORDING, STATE_LAYOUT, questions_of, state_of


class DecisionJudge(Judge):
    """Words the case and guards against truncation. A subclass sends it, and adds its model to `identity`."""

    def __init__(
        self, *, context_window: int = DEFAULT_WINDOW, receipt: bool = True, threshold: float = MIN_THRESHOLD
    ) -> None:
        ensure_positive(context_window=context_window)
        ensure(is_probability(threshold) and threshold >= MIN_THRESHOLD, "threshold must be from 0.5 to 1.")
        self.context_window, self.receipt, self.threshold = context_window, bool(receipt), threshold

    @abstractmethod
    def send(self, request: Request, meter: Meter) -> Flow[Decision]:
        """Make each attempt through `meter.spend(request.most_tokens, ...)`; return `read_decision(...)`."""

    @property
    def identity(self) -> Mapping[str, Any]:
        return {
            "question_wording": QUESTION_WORDING,
            "state_layout": STATE_LAYOUT,
            "context_window": self.context_window,
            "receipt": self.receipt,
        }

    def estimate_tokens(self, case: Case) -> int:
        return self._compose(case)[0].likely_tokens

    def assess(self, case: Case, meter: Meter) -> Flow[Assessment]:
        request, receipt = self._compose(case)
        decision = yield from request.guarded(self.context_window, self.send(request, meter))
        answers = decision.choices
        if receipt and not receipt.is_named_in(decision):
            raise truncated("it could not name the code on the state's last line")
        answers.pop(RECEIPT, None)
        return Assessment(
            case.binding, {name: Ruling(a.choice, a.probabilities) for name, a in answers.items()}
        )

    def _compose(self, case: Case) -> tuple[Request, Receipt | None]:
        state, questions = state_of(case), questions_of(case)
        # Only a screen of 64 passages leaves no room for the receipt, and it releases nothing.
        if not (self.receipt and len(questions) < MAX_QUESTIONS and Receipt.is_needed(state)):
            return Request(state, questions), None
        receipt = Receipt.of(state)
        return Request(receipt.stamp(state), {**questions, RECEIPT: receipt.question}), receipt


class ClefJudge(DecisionJudge):
    """Cloudflare's Clef, on Workers AI or on any System One server.

    Args:
        receipt: With a long state, ask for the code on its last line, as proof that it was read whole.
        threshold: The least probability at which a check passes.
        options: The other arguments of `ClefClient`, which also describes those named here.
    """

    def __init__(
        self,
        *,
        model: str = "clef",
        url: str | None = None,
        api_token: str | SecretStr | None = None,
        context_window: int | None = None,
        timeout: float = 30,
        receipt: bool = True,
        threshold: float = MIN_THRESHOLD,
        **options: Any,
    ) -> None:
        self.client = client = ClefClient(
            model=model,
            url=url,
            api_token=api_token,
            context_window=context_window,
            timeout=timeout,
            **options,
        )
        super().__init__(context_window=client.context_window, receipt=receipt, threshold=threshold)
        self.usd_per_million_tokens, self.rate_limit = client.usd_per_million_tokens, client.rate_limit

    @property
    def identity(self) -> Mapping[str, Any]:
        return {"model": self.client.model, "endpoint": self.client.endpoint, **super().identity}

    def send(self, request: Request, meter: Meter) -> Flow[Decision]:
        return self.client._send(request, meter)

    def __repr__(self) -> str:
        return f"ClefJudge(model={self.client.model!r}, endpoint={self.client.endpoint!r})"
