"""The gate as middleware for `create_agent`."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from clef_judge import ConfigError, Gate, Outcome
from clef_judge.adapters import DraftLike, Flow, Prompt, adrive, drive, require_release
from langchain_clef._anatomy import refuse_bound_handlers
from langchain_clef._conversation import select, split_conversation
from langchain_clef._evidence import as_sources, documents_seen
from langchain_clef._failures import as_failure, guarded
from langchain_clef._messages import continued, served_message, tool_calls_only
from langchain_clef._reasoning import ReasoningVault
from langchain_clef._scope import Operators, Tracers, mute
from langchain_clef._session import FactsOption, Grounds, Session, fixed_facts, read_facts
from langchain_clef._structured import as_draft, released_response
from langchain_clef._tool_results import tool_results

_SCHEMA_ATTEMPTS = 3
_NO_MORE_SEARCHES = "Use the results that you already have; no more tools will be run."

_Request = ModelRequest[Any]
_Response = ModelResponse[Any]
_Result = _Response | ExtendedModelResponse[Any]


class ClefJudgeMiddleware(AgentMiddleware[Any, Any, Any]):
    """Gates an agent's final answer on its tool results. List it first, so that nothing can swap the answer.

    Args:
        gate: A gate with `release=` set.
        evidence_tools: The tools, or their names, whose results count. By default, all.
        evidence: A function that gives further passages, of the request as the model read it.
        facts: What the application vouches for, or a function of the model request that gives it.
        annotate: Give the answer list content, with `Citation` annotations.
        tracers: Callback handlers, or their classes, that may see rejected drafts, as LangSmith does.
    """

    def __init__(
        self,
        *,
        gate: Gate,
        evidence_tools: Collection[str | BaseTool] | None = None,
        evidence: Callable[[_Request], Any] | None = None,
        facts: FactsOption = None,
        annotate: bool = False,
        tracers: Tracers = (),
    ) -> None:
        require_release(gate)
        if evidence is not None and not callable(evidence):
            raise ConfigError("evidence must be a function of the model request.")
        self._gate, self._operators, self._tools = gate, Operators(tracers), _names(evidence_tools)
        self._evidence, self._facts, self._annotate = evidence, fixed_facts(facts), annotate
        self._vault = ReasoningVault()

    def wrap_model_call(self, request: _Request, handler: Callable[[_Request], _Response]) -> _Result:
        return drive(self._turn(request, handler))

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[_Response]]
    ) -> _Result:
        return await adrive(self._turn(request, handler))

    def _turn(self, request: _Request, handler: Callable[[_Request], Any]) -> Flow[_Result]:
        # Not detached: middleware further in may interrupt the graph.
        session = Session(self._gate, ensure_config(), self._operators, detach=False)
        session.capture.note(request.state)  # A `before_model` hook may have put documents there.
        with session.traced(self.name, {"messages": request.messages}):
            if self._gate.mode == "observe":
                return (yield from self._observe(session, request, handler))
            return (yield from self._gate_turn(session, request, handler))

    def _observe(
        self, session: Session, request: _Request, handler: Callable[[_Request], Any]
    ) -> Flow[_Result]:
        response: _Response = yield session.overhear(partial(handler, request), ensure_config())
        if not _only_calls_tools(response):
            draft = _draft_of(response)
            draft = draft if isinstance(draft, str) else ""
            try:
                grounds = self._grounds(session, request, draft)
            except Exception as error:
                yield from session.fail(as_failure(error), draft)
            else:
                yield from session.decide(grounds, draft, None)
        return response

    def _gate_turn(
        self, session: Session, request: _Request, handler: Callable[[_Request], Any]
    ) -> Flow[_Result]:
        if _is_asked_again(request):
            return ModelResponse([], structured_response=False)  # Only a value other than `None` ends it.
        refuse_bound_handlers(request.model, self._operators)
        request = replace(request, messages=self._vault.restore(request.messages))
        if request.runtime is not None:
            request = replace(request, runtime=mute(request.runtime))
        responses: list[_Response] = []

        def ask(request: _Request) -> Flow[_Response]:
            """A structured answer that does not parse is sent back here, where the state cannot keep it."""
            for _ in range(_SCHEMA_ATTEMPTS):
                step = session.scope.step(partial(handler, request), partial(handler, request))
                responses.append((yield from guarded(step, session.capture, signals=(GraphBubbleUp,))))
                if not _is_unparsed(responses[-1]):
                    break
                request = request.override(messages=[*request.messages, *_retry_turns(responses[-1])])
            return responses[-1]

        def rewrite(prompt: Prompt) -> Flow[DraftLike]:
            feedback = "\n".join(
                [prompt.feedback or "", *(f"Fact: {fact}" for fact in prompt.pack.facts), _NO_MORE_SEARCHES]
            )
            messages: Any = continued(request.messages, prompt.draft or "", feedback)
            # Client tools stay declared, as providers demand of a history that calls them, but never run.
            tools: Any = [tool for tool in request.tools if isinstance(tool, BaseTool)]
            response = yield from ask(request.override(messages=messages, tools=tools, tool_choice=None))
            return "" if _only_calls_tools(response) else _draft_of(response)

        first = yield from session.draft(ask(request))
        question = split_conversation(request.messages)[0] or ""
        if _only_calls_tools(first):
            self._vault.keep(message := _reply_of(first))
            calls = tool_calls_only(message)
            yield from session.audience.show_message(question, calls, session.capture.writer_of(message.text))
            return ModelResponse([calls])
        draft, grounds, failure = _draft_of(first), Grounds(question), None
        try:
            grounds = self._grounds(session, request, str(draft))
        except Exception as error:
            failure = as_failure(error)
        outcome = yield from (session.fail(failure) if failure else session.decide(grounds, draft, rewrite))
        return (yield from self._serve(session, request, outcome, grounds, responses))

    def _grounds(self, session: Session, request: _Request, draft: str) -> Grounds:
        question, history = split_conversation(request.messages)
        # Middleware further in may have trimmed the messages, or retrieved documents for the prompt.
        writer = session.capture.writer_of(draft)
        sources = documents_seen(session.capture, writer, question or "") if writer else []
        sources += as_sources(tool_results(writer.messages if writer else request.messages, self._tools))
        if self._evidence:
            sources += as_sources(
                select("evidence", self._evidence, _as_sent(request, writer.messages) if writer else request)
            )
        return Grounds(
            question or "", sources, history, read_facts(self._facts, request), conversational=True
        )

    def _serve(
        self,
        session: Session,
        request: _Request,
        outcome: Outcome,
        grounds: Grounds,
        responses: Sequence[_Response],
    ) -> Flow[_Result]:
        replies = [_reply_of(response) for response in responses]
        served = served_message(outcome, replies, grounds.sources, annotate=self._annotate)
        last = responses[-1]
        # A pruned answer is no longer the structured value, so it is served as text.
        if last.structured_response is not None and outcome.answer == _draft_of(last):
            response = released_response(last, served, run_tools=not outcome.repaired)
        else:
            response = ModelResponse([served])
        yield from session.serve(outcome, grounds, served, session.capture.writer_of(replies[-1].text))
        if request.response_format is not None and response.structured_response is None:
            # An agent without tools would otherwise ask the model again until it had a structured answer.
            return ExtendedModelResponse(response, Command(update={"jump_to": "end"}))
        return response


def _names(tools: Collection[str | BaseTool] | None) -> frozenset[str] | None:
    if tools is None:
        return None
    is_list = isinstance(tools, Collection) and not isinstance(tools, str)
    if not is_list or not all(isinstance(tool, str | BaseTool) for tool in tools):
        raise ConfigError("evidence_tools must be a list of tools or of their names.")
    return frozenset(tool if isinstance(tool, str) else tool.name for tool in tools)


def _as_sent(request: _Request, messages: Sequence[BaseMessage]) -> _Request:
    """`request` with the system prompt and messages that the model read, after middleware further in."""
    system = messages[0] if messages and isinstance(messages[0], SystemMessage) else None
    rest: Any = list(messages[system is not None :])
    return request.override(system_message=system, messages=rest)


def _reply_of(response: _Response) -> AIMessage:
    """The model's message. Whatever else other middleware put in the result is unjudged, and is dropped."""
    replies = [message for message in response.result if isinstance(message, AIMessage)]
    return replies[-1] if replies else AIMessage("")


def _is_asked_again(request: _Request) -> bool:
    """Whether the jump that follows a notice was lost, as it is when `after_model` hooks run in between."""
    if request.response_format is None or request.tools or not request.messages:
        return False
    return isinstance(last := request.messages[-1], AIMessage) and "clef" in last.response_metadata


def _is_unparsed(response: _Response) -> bool:
    """Whether `create_agent` answered a structured tool call with a validation error."""
    has_receipt = bool(response.result) and isinstance(response.result[-1], ToolMessage)
    return has_receipt and response.structured_response is None


def _only_calls_tools(response: _Response) -> bool:
    is_answer = response.structured_response is not None or _is_unparsed(response)
    return bool(_reply_of(response).tool_calls) and not is_answer


def _draft_of(response: _Response) -> DraftLike:
    if response.structured_response is not None:
        return as_draft(response.structured_response)
    # An empty mapping fails the schema check.
    return {} if _is_unparsed(response) else _reply_of(response).text


def _retry_turns(response: _Response) -> list[Any]:
    """The failed attempt and its errors, without the tool calls that have no result."""
    errors = [m for m in response.result if isinstance(m, ToolMessage)]
    answered = {m.tool_call_id for m in errors}
    reply = _reply_of(response)
    calls = [call for call in reply.tool_calls if call["id"] in answered]
    return [reply if len(calls) == len(reply.tool_calls) else AIMessage("", tool_calls=calls), *errors]
