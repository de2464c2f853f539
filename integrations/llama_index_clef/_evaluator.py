"""The gate's checks as a LlamaIndex evaluator."""

from collections.abc import Sequence
from typing import Any

from llama_index.core.base.response.schema import (
    AsyncStreamingResponse,
    PydanticResponse,
    Response,
)
from llama_index.core.chat_engine.types import AgentChatResponse, StreamingAgentChatResponse
from llama_index.core.evaluation.base import BaseEvaluator, EvaluationResult
from llama_index.core.llms import LLM
from llama_index.core.prompts.mixin import PromptDictType

from clef_judge import ClefError, ConfigError, Gate, InputError, Passage, Verdict
from clef_judge.adapters import Flow, History, adrive, check_flow, describe_failure, drive
from llama_index_clef._capture import Capture
from llama_index_clef._guard import FactsSource, Guard, fixed_facts, resolve_facts
from llama_index_clef._responses import AnyResponse, Stream, as_stream, draft_of, drain, text_of
from llama_index_clef._sources import sources_of
from llama_index_clef._spans import traced

_ChatReply = AgentChatResponse | StreamingAgentChatResponse


class ClefEvaluator(BaseEvaluator):
    """Judges a response against its sources, block by block.

    A result is for operators, since it quotes the response. When no verdict could be reached it has
    `invalid_result=True` and neither `passing` nor `score`; nothing is raised, so a batch goes on.
    Every `evaluate` method also takes `history=` and `facts=`.

    Args:
        gate: Any gate. Only `verify_response` needs its `release=`.
        facts: What the application vouches for, or a function that gives it for each response.
    """

    def __init__(self, *, gate: Gate, facts: FactsSource = None) -> None:
        if not isinstance(gate, Gate):
            raise ConfigError("gate must be a Gate, such as Gate(ClefJudge()).")
        self._gate = gate
        self._facts = fixed_facts(facts)

    def _get_prompts(self) -> PromptDictType:
        return {}

    def _update_prompts(self, prompts_dict: PromptDictType) -> None:
        """The judge's questions are part of a policy's fingerprint, so they cannot be changed."""

    def evaluate(
        self,
        query: str | None = None,
        response: str | None = None,
        contexts: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> EvaluationResult:
        return drive(self._evaluate(query, response, contexts, **kwargs))

    async def aevaluate(
        self,
        query: str | None = None,
        response: str | None = None,
        contexts: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> EvaluationResult:
        return await adrive(self._evaluate(query, response, contexts, **kwargs))

    def evaluate_response(
        self, query: str | None = None, response: AnyResponse | _ChatReply | None = None, **kwargs: Any
    ) -> EvaluationResult:
        """Judge `response` against its nodes as the LLM saw them. A stream can still be read afterwards."""
        return drive(self._evaluate_response(query, response, **kwargs))

    async def aevaluate_response(
        self, query: str | None = None, response: AnyResponse | _ChatReply | None = None, **kwargs: Any
    ) -> EvaluationResult:
        """`evaluate_response`, without blocking the event loop."""
        return await adrive(self._evaluate_response(query, response, **kwargs))

    def verify_response(self, query: str, response: AnyResponse, llm: LLM | None = None) -> AnyResponse:
        """Gate and repair a finished response, and return a new one that is safe to serve.

        Raises:
            ConfigError: The gate has no `release=`, or it rewrites and `llm` is not given.
        """
        return drive(self._verify(query, response, llm))

    async def averify_response(
        self, query: str, response: AnyResponse, llm: LLM | None = None
    ) -> AnyResponse:
        """`verify_response`, without blocking the event loop."""
        return await adrive(self._verify(query, response, llm))

    def _evaluate_response(
        self, query: str | None, response: object, **options: Any
    ) -> Flow[EvaluationResult]:
        if isinstance(response, StreamingAgentChatResponse) and not response.response:
            return _invalid(query, InputError("The chat stream is empty or has not ended. Read it first."))
        if isinstance(response, _ChatReply):
            response = _of_chat(response)
        if not isinstance(response, AnyResponse):
            return _invalid(query, InputError(f"response must be a Response, not {type(response).__name__}."))
        try:
            yield from drain(response)
        except Exception as error:
            return _invalid(query, InputError(f"The response's stream raised {type(error).__name__}."))
        text = text_of(response)
        if isinstance(response, Stream) and not text:
            return _invalid(query, InputError("The stream is empty or was already read. Evaluate it first."))
        outcome = (response.metadata or {}).get("clef")
        if isinstance(outcome, dict) and outcome.get("answer") is None:
            return _of_notice(query, text, outcome)
        return (
            yield from self._evaluate(
                query, draft_of(response), sources_of(response, Capture()).passages, **options
            )
        )

    def _evaluate(
        self,
        query: Any,
        answer: Any,
        evidence: Sequence[str | Passage] | None,
        history: History | None = None,
        facts: FactsSource = None,
        **for_other_evaluators: Any,
    ) -> Flow[EvaluationResult]:
        evidence = () if evidence is None else evidence
        try:
            with traced("ClefEvaluator", question=query) as tracers:
                vouched = resolve_facts(self._facts if facts is None else facts)
                verdict = yield from check_flow(
                    self._gate, query, answer, evidence, history, vouched, tracers=tracers
                )
        except ClefError as error:
            return _invalid(query, error)
        return EvaluationResult(
            query=query,
            response=str(answer),
            contexts=[item.text if isinstance(item, Passage) else str(item) for item in evidence],
            passing=verdict.passed,
            score=verdict.score,
            feedback=_feedback(verdict),
        )

    def _verify(self, query: str, response: AnyResponse, llm: LLM | None) -> Flow[AnyResponse]:
        guard = Guard(self._gate, llm, self._facts)
        if self._gate.repair == "rewrite" and llm is None:
            raise ConfigError("A rewrite needs llm=. Or give the gate repair='prune' or repair='off'.")
        if not isinstance(response, AnyResponse):
            raise InputError(f"response must be a Response, not {type(response).__name__}.")
        with traced("ClefEvaluator", question=query) as tracers:
            exchange = guard.begin(query, tracers)
            if guard.observes:
                return guard.observe_response(exchange, response)
            yield from guard.draft(exchange, drain(response))
            served: Response | PydanticResponse = yield from guard.review(exchange, response)
        if isinstance(response, Stream):
            return as_stream(served, asynchronous=isinstance(response, AsyncStreamingResponse))
        return served


def _of_chat(reply: _ChatReply) -> Response:
    # A reply that streams a query engine's answer asynchronously has its nodes only in that answer.
    answers = [source.raw_output for source in reply.sources if isinstance(source.raw_output, AnyResponse)]
    nodes = reply.source_nodes or [node for answer in answers for node in answer.source_nodes]
    return Response(reply.response, nodes, getattr(reply, "metadata", None))


def _feedback(verdict: Verdict) -> str:
    if verdict.passed:
        return f"All {len(verdict.checks)} checks passed."
    if verdict.declined:
        return "The response declines to answer. That is an abstention, not a verified answer."
    if verdict.checks[0].label == "no_evidence":
        return "There is no evidence to judge the response against. Check what the retriever returned."
    count = f"{len(verdict.failures)} of {len(verdict.checks)} checks failed:"
    return "\n".join([count, *map(describe_failure, verdict.failures)])


def _of_notice(query: str | None, text: str, outcome: dict[str, Any]) -> EvaluationResult:
    """A gated engine served no answer, and its notice is not one to judge."""
    why = f"{outcome.get('reason')}: The gate served a notice, with status {outcome.get('status')}."
    if outcome.get("status") == "abstained":
        return EvaluationResult(query=query, response=text, passing=False, score=0.0, feedback=why)
    return EvaluationResult(query=query, response=text, invalid_result=True, invalid_reason=why)


def _invalid(query: object, error: ClefError) -> EvaluationResult:
    return EvaluationResult(
        query=query if isinstance(query, str) else None,
        invalid_result=True,
        invalid_reason=f"{error.reason.value}: {error}",
    )
