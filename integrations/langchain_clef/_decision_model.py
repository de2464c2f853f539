"""Clef as one of LangChain's decision models."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core import decisions, exceptions
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import ConfigDict, Field

from clef_judge import (
    Choice,
    ChoiceAnswer,
    ClefClient,
    ConfigError,
    Decision,
    InputError,
    JudgeError,
    Noul,
    NoulAnswer,
    Reason,
    Score,
)

_ROLES = {"human": "user", "ai": "assistant"}
_MEDIA = ("image", "image_url", "audio", "video", "file")
_STANDARD_ERRORS: dict[Reason, type[exceptions.ModelError]] = {
    Reason.AUTHENTICATION: exceptions.ModelAuthenticationError,
    Reason.QUOTA_EXHAUSTED: exceptions.ModelPermissionDeniedError,
    Reason.RATE_LIMITED: exceptions.ModelRateLimitError,
    Reason.DEADLINE: exceptions.ModelTimeoutError,
    Reason.JUDGE_UNAVAILABLE: exceptions.ModelAPIError,
    Reason.TOO_LARGE: exceptions.ContextOverflowError,
    Reason.TRUNCATED: exceptions.ContextOverflowError,
    Reason.REQUEST_REFUSED: exceptions.ModelInvalidRequestError,
    Reason.INVALID_INPUT: exceptions.ModelInvalidRequestError,
}
_BOTH: dict[tuple[type, type], type[Exception]] = {
    (own, standard): type(f"Clef{standard.__name__}", (own, standard), {"__module__": __name__})
    for own in (InputError, JudgeError)
    for standard in (*_STANDARD_ERRORS.values(), exceptions.ModelError)
}


class ClefDecisionModel(decisions.BaseDecisionModel):
    """Answers LangChain's `Noul`, `Choice` and `Score` questions with Clef.

    Give it a `client`, or the arguments of `ClefClient`. Images in the state are sent as images. Its errors
    are both clef-judge's and LangChain's standard ones.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    model: str = "clef"
    client: ClefClient = Field(exclude=True)

    def __init__(self, client: ClefClient | None = None, **options: Any) -> None:
        name = options.pop("name", None)
        if client is not None and (options or not isinstance(client, ClefClient)):
            raise ConfigError("Give either a ClefClient or its arguments.")
        client = client or ClefClient(**options)
        super().__init__(model=client.model, client=client, name=name)  # type: ignore[call-arg]

    @property
    def _provider(self) -> str:
        return "clef"

    def _classify(
        self, state: decisions.State, questions: dict[str, decisions.Question]
    ) -> decisions.ClassifierResponse:
        with _standard_errors():
            images: list[str] = []
            decision = self.client.decide(_content(state, images), _questions(questions), images=images)
        return self._response(decision, questions)

    async def _aclassify(
        self, state: decisions.State, questions: dict[str, decisions.Question]
    ) -> decisions.ClassifierResponse:
        with _standard_errors():
            images: list[str] = []
            decision = await self.client.adecide(
                _content(state, images), _questions(questions), images=images
            )
        return self._response(decision, questions)

    def _response(self, decision: Decision, questions: Mapping[str, Any]) -> decisions.ClassifierResponse:
        answers: dict[str, dict[str, Any]] = {}
        for name, answer in decision.answers.items():
            if isinstance(answer, NoulAnswer):
                answers[name] = {"type": "noul", "noul": answer.noul}
                continue
            probabilities: dict[Any, float]
            if isinstance(answer, ChoiceAnswer):
                probabilities = dict(answer.probabilities)
                answers[name] = {"type": "choice", "choice": answer.choice}
            else:
                probabilities, legend = dict(enumerate(answer.probabilities)), questions[name].criteria
                answers[name] = {"type": "score", "score": answer.score, "legend": dict(enumerate(legend))}
            # LangChain requires a confidence, which not every server gives.
            confidence = max(probabilities.values()) if answer.confidence is None else answer.confidence
            answers[name] |= {"probabilities": probabilities, "confidence": confidence}
        return decisions.ClassifierResponse.model_validate(
            {
                "model": decision.model or self.model,
                "answers": answers,
                "usage": {"input_tokens": decision.input_tokens, "output_tokens": decision.output_tokens},
                "request_id": decision.request_id,
            }
        )


def _questions(questions: Mapping[str, Any]) -> dict[str, Noul | Choice | Score]:
    converted: dict[str, Noul | Choice | Score] = {}
    for name, question in questions.items():
        if not isinstance(question, decisions.Noul | decisions.Choice | decisions.Score):
            raise InputError(f"Clef answers Noul, Choice and Score questions, not {type(question).__name__}.")
        instructions = _content(question.instructions, None)
        if isinstance(question, decisions.Noul):
            criteria = question.criteria and question.criteria.model_dump(exclude_none=True)
            converted[name] = Noul(instructions, _content(criteria or None, None))
        else:
            kind = Choice if isinstance(question, decisions.Choice) else Score
            converted[name] = kind(instructions, _content(question.criteria, None))
    return converted


def _content(value: Any, images: list[str] | None) -> Any:
    """`value` as JSON. Its images move to `images`, each leaving its number behind."""
    if isinstance(value, BaseMessage):
        return _message(value, images)
    if isinstance(value, Document):
        return {"text": value.page_content, "metadata": _content(value.metadata, images)}
    if isinstance(value, Mapping):
        if _is_media(value):
            return _take_image(value, images)
        return {key: _content(item, images) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_content(item, images) for item in value]
    return value


def _message(message: BaseMessage, images: list[str] | None) -> dict[str, Any]:
    content: Any = message.content
    if not isinstance(content, str):
        blocks: Any = message.content_blocks
        content = [b["text"] if b["type"] == "text" else b for b in blocks if b["type"] != "tool_call"]
    turn = {"role": _ROLES.get(message.type, message.type), "content": _content(content, images)}
    if isinstance(message, AIMessage) and message.tool_calls:
        turn["tool_calls"] = [{"name": call["name"], "args": call["args"]} for call in message.tool_calls]
    if isinstance(message, ToolMessage):
        turn |= {"name": message.name, "status": message.status}
    return turn


def _is_media(value: Mapping[Any, Any]) -> bool:
    return value.get("type") in _MEDIA and any(k in value for k in ("base64", "url", "image_url", "file_id"))


def _take_image(block: Mapping[Any, Any], images: list[str] | None) -> str:
    if images is None or not block["type"].startswith("image"):
        raise InputError("Clef reads no media but images, and those only in the state.")
    url = block.get("image_url") or block.get("url") or ""
    url = url.get("url", "") if isinstance(url, Mapping) else url
    images.append(f"data:{block.get('mime_type')};base64,{block['base64']}" if "base64" in block else url)
    return f"[image {len(images)}]"


@contextmanager
def _standard_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, JudgeError) as error:
        own = InputError if isinstance(error, InputError) else JudgeError
        standard = _BOTH[own, _STANDARD_ERRORS.get(error.reason, exceptions.ModelError)](str(error))
        vars(standard).update(vars(error))
        raise standard from None
