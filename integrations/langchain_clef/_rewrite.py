"""Have a chain's own writer try again, with the rest of the chain run on what it writes."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig

from clef_judge import InputError
from clef_judge.adapters import Flow, Prompt
from langchain_clef._anatomy import is_model
from langchain_clef._capture import ModelCall
from langchain_clef._conversation import Selector
from langchain_clef._messages import continued
from langchain_clef._output import Answer, find_answer, strings_in, text_of, with_answer
from langchain_clef._replay import Retake, Take, Tape, invocation
from langchain_clef._spelling import folded

Plan = Callable[[Prompt], tuple[Take, Retake]]


def plan_rewrite(
    tape: Tape, writer: ModelCall | None, llm: Runnable[Any, Any] | None, selector: Selector | None
) -> Plan | None:
    """How to redo the step that wrote the draft, or `None` if that might skip something that followed it."""
    take = writer.step if writer else _only_step_with_text(tape, selector)
    if not isinstance(take, Take) or take not in tape.takes:
        return None
    if is_model(take.step):
        model, messages, old = llm or take.step, _as_messages(take.input), take.output
    else:
        old = _answer_of(take, selector, [writer.text.strip()] if writer else [])
        if llm is None or old is None:
            return None
        if writer and is_model(llm) and text_of(old).strip() != writer.text.strip():
            return None  # The step edits what its model writes, and a bare model would not.
        model, messages = llm, list(writer.messages) if writer else []

    def plan(prompt: Prompt) -> tuple[Take, Retake]:
        def retake(config: RunnableConfig | None, kwargs: dict[str, Any]) -> Flow[Any]:
            request = _request(prompt, messages, writer, is_same_model=llm is None)
            reply = yield invocation(model, request, config, kwargs if llm is None else {})
            if llm is None:
                return reply
            if not isinstance(reply, str | AIMessage):
                raise InputError(f"llm= must return a string or a message, not {type(reply).__name__}.")
            return with_answer(take.output, old, AIMessage(reply) if isinstance(reply, str) else reply)

        return take, retake

    return plan


def _request(
    prompt: Prompt, messages: Sequence[BaseMessage], writer: ModelCall | None, *, is_same_model: bool
) -> str | list[BaseMessage]:
    if writer is None:
        return [HumanMessage(str(prompt))]
    feedback = prompt.feedback or ""
    if prompt.pack.facts or not _shows_evidence(messages, prompt):
        feedback = str(prompt)  # The whole prompt, which also holds the passages and the facts.
    if is_same_model and not writer.is_chat:
        return f"{writer.messages[0].text}{writer.text}\n\n{feedback}\n\nAnswer:"
    return continued(messages, writer.text, feedback)


def _shows_evidence(messages: Sequence[BaseMessage], prompt: Prompt) -> bool:
    """False for a writer that read other models' summaries, as the last step of map-reduce does."""
    shown = folded("\n".join(message.text for message in messages))
    endings = (passage.text.strip().rpartition("\n")[2][-20:] for passage in prompt.pack.passages)
    return all(folded(ending) in shown for ending in endings)


def _as_messages(value: Any) -> list[BaseMessage]:
    if isinstance(value, PromptValue):
        return value.to_messages()
    return [HumanMessage(value)] if isinstance(value, str) else convert_to_messages(value)


def _answer_of(take: Take, selector: Selector | None, replies: Sequence[str] = ()) -> Answer | None:
    # The selector describes the chain's output, which may not be a step's.
    for attempt in dict.fromkeys((selector, None)):
        try:
            return find_answer(take.output, attempt, replies, set(strings_in(take.before)))
        except InputError:
            continue
    return None


def _only_step_with_text(tape: Tape, selector: Selector | None) -> Take | None:
    """Where no LangChain model ran, the writer is known only if one step alone produced text."""
    takes = [t for t in tape.takes if t.output is not t.input and _answer_of(t, selector) is not None]
    return takes[0] if len(takes) == 1 else None
