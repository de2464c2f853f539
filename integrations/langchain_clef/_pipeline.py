"""The whole pipeline of `from_llm`: retrieve, write cited blocks, judge."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableWithFallbacks
from pydantic import ValidationError

from clef_judge import CitedAnswer, ConfigError, InputError, Outcome
from clef_judge.adapters import DraftLike, Flow, Prompt
from langchain_clef._conversation import read_input
from langchain_clef._evidence import as_sources
from langchain_clef._failures import guarded
from langchain_clef._messages import served_message
from langchain_clef._session import FactsOption, Grounds, Session, read_facts

_CITED_BLOCKS = (
    "Give the answer as blocks, one for each sentence or list item, with the numbers of its passages in "
    "`citations` and not in its text. If the passages do not answer the question, set `declined`."
)


class Pipeline:
    def __init__(
        self,
        llm: Runnable[Any, Any],
        retriever: Runnable[str, Any],
        system_prompt: str | None,
        structured: bool | None,
        facts: FactsOption,
        annotate: bool,
    ) -> None:
        cited = None if structured is False else _structured(llm)
        if structured and cited is None:
            raise ConfigError("This model has no structured output. Leave structured= out to have prose.")
        self._writer, self._is_structured = cited or llm, cited is not None
        # Some providers' clients parse the reply themselves, and raise where others report `parsing_error`.
        self._schema_errors = (ValidationError,) if cited else ()
        instructions = "\n\n".join(filter(None, [system_prompt, _CITED_BLOCKS if cited else None]))
        self._system = [SystemMessage(instructions)] if instructions else []
        self._retriever, self._facts, self._annotate = retriever, facts, annotate

    def answer(self, session: Session, value: Any, kwargs: dict[str, Any]) -> Flow[tuple[Any, Outcome]]:
        replies: list[BaseMessage] = []

        def write(prompt: Prompt) -> Flow[DraftLike]:
            step = session.scope.invoke(self._writer, [*self._system, HumanMessage(str(prompt))], **kwargs)
            try:
                result = yield from guarded(step, session.capture, signals=self._schema_errors)
            except self._schema_errors:
                return {}
            reply = result["raw"] if self._is_structured else result
            if not isinstance(reply, str | BaseMessage):
                raise InputError(f"llm must return a string or a message, not {type(reply).__name__}.")
            reply = AIMessage(reply) if isinstance(reply, str) else reply
            replies.append(reply.model_copy(update={"content": reply.text}))
            if not self._is_structured:
                return reply.text
            if result["parsed"] is not None:
                parsed: DraftLike = result["parsed"]
                return parsed
            # An empty mapping fails the schema check, which the repair may mend. Prose is judged as it is.
            return {} if result["parsing_error"] or not reply.text.strip() else reply.text

        grounds, failure = Grounds(""), None
        try:
            grounds = yield from self._grounds(session, value)
        except InputError as error:
            failure = error
        outcome = yield from (session.fail(failure) if failure else session.decide(grounds, None, write))
        served = served_message(outcome, replies, grounds.sources, annotate=self._annotate)
        yield from session.serve(outcome, grounds, served, session.capture.writer_of(outcome.text))
        return served, outcome

    def _grounds(self, session: Session, value: Any) -> Flow[Grounds]:
        question, history = read_input(value)
        if question is None:
            raise InputError("The input must be a question, a list of messages, or a dict with 'question'.")
        facts = read_facts(self._facts, value)
        documents = yield session.scope.invoke(self._retriever, question)
        return Grounds(question, as_sources(documents), history, facts, conversational=history is not None)


def _structured(llm: Runnable[Any, Any]) -> Runnable[Any, Any] | None:
    if isinstance(llm, RunnableWithFallbacks):  # Its own forwarding fails on the base class's annotations.
        first, *rest = writers = [_structured(model) for model in llm.runnables]
        return llm.model_copy(update={"runnable": first, "fallbacks": rest}) if all(writers) else None
    try:
        writer: Runnable[Any, Any] = llm.with_structured_output(CitedAnswer, include_raw=True)  # type: ignore[attr-defined]
    except (AttributeError, NotImplementedError):
        return None
    return writer
