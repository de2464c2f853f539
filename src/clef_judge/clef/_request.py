"""One System One request: its limits, its size, and the guards against a state that is cut short."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from clef_judge._errors import InputError, JudgeError, Reason, WindowExceededError
from clef_judge._flow import Flow
from clef_judge._limits import MAX_QUESTIONS, refuse_past
from clef_judge.clef._questions import Content, Question, ensure_content, to_wire
from clef_judge.clef._reply import Decision
from clef_judge.clef._tokens import estimate

MAX_BODY_BYTES = 13 * 2**20
_ID = re.compile(r"[A-Za-z0-9_.-]{1,100}")

# Tokens that the server adds around what we send.
_FRAME = 60
_QUESTION_FRAME = 80
_IMAGE = 1024


class Request:
    """A state and its questions. Building one raises `InputError` if it breaks a documented limit."""

    __slots__ = ("_members", "least_tokens", "likely_tokens", "most_tokens", "questions", "state")

    def __init__(self, state: Content, questions: Mapping[str, Question], images: Sequence[str] = ()) -> None:
        ensure_content(state, "The state")
        if not isinstance(questions, Mapping) or not questions:
            raise InputError("questions must map at least one id to a Noul, Choice or Score.")
        refuse_past(MAX_QUESTIONS, len(questions), "The request", "questions")
        for name, question in questions.items():
            if not isinstance(name, str) or not _ID.fullmatch(name):
                raise InputError("A question's id must be 1 to 100 ASCII letters, digits, '_', '.' or '-'.")
            if not isinstance(question, Question):
                raise InputError(f"Question {name} must be a Noul, Choice or Score.")
        self.state, self.questions = state, questions
        said, asked = _json(state), _json({name: to_wire(question) for name, question in questions.items()})
        pictures = b',"images":' + to_json(images) if images else b""
        self._members = b'"state":%b,"questions":%b%b}' % (said, asked, pictures)
        refuse_past(MAX_BODY_BYTES, len(self._members), "The request", "bytes")

        in_state, in_questions = estimate(state.encode() if isinstance(state, str) else said), estimate(asked)
        extra = _FRAME + _IMAGE * len(images)
        self.least_tokens = in_state.least + in_questions.least
        self.likely_tokens = (
            extra + in_state.likely + in_questions.likely + _QUESTION_FRAME // 4 * len(questions)
        )
        self.most_tokens = extra + len(said) + len(asked) + _QUESTION_FRAME * len(questions)
        """A token is at least one byte, so this is what a budget reserves."""

    def body(self, model: str) -> bytes:
        return b'{"model":%b,%b' % (to_json(model), self._members)

    def billed(self, input_tokens: int | None) -> int | None:
        """What to settle a budget at. A count that is impossibly small is not believed."""
        return input_tokens if input_tokens and input_tokens >= self.least_tokens else None

    def guarded(self, window: int, sending: Flow[Decision]) -> Flow[Decision]:
        """Run `sending` if the request fits `window`, and refuse a reply whose usage shows a cut."""
        if self.likely_tokens >= window:
            raise WindowExceededError(
                f"The request takes about {self.likely_tokens:,} tokens and the window holds {window:,}. "
                "Send less evidence, or set context_window= if the server's window is larger.",
                Reason.TOO_LARGE,
            )
        decision = yield from sending
        if (read := decision.input_tokens) is not None:
            if read >= window:
                raise truncated(f"it read {read:,} tokens, which fills the window of {window:,}")
            if self.billed(read) is None:
                raise truncated(f"it read {read:,} tokens of at least {self.least_tokens:,}")
        return decision


def truncated(sign: str) -> JudgeError:
    return JudgeError(
        f"The server may have dropped the end of the state: {sign}. Send less evidence, or check the "
        "server's window with `clef-judge doctor`.",
        Reason.TRUNCATED,
    )


def _json(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null", fallback=_as_dict)
    except (PydanticSerializationError, TypeError):
        pass  # Raised below, outside the handler, since the cause quotes the value.
    raise InputError("The state and questions must hold only JSON values and valid Unicode.")


def _as_dict(value: Any) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError
    return dict(value)
