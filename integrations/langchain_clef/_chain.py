"""Gate an existing chain."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnablePassthrough

from clef_judge import ClefError, ConfigError, Gate, InputError, Outcome, Reason
from clef_judge.adapters import Flow, Prompt, Turn
from langchain_clef._anatomy import refuse_leaks
from langchain_clef._capture import Capture, ModelCall
from langchain_clef._conversation import Selector, fields_of, read_input, select, turns_if_any
from langchain_clef._evidence import as_sources, sources_seen
from langchain_clef._failures import as_failure, guarded
from langchain_clef._messages import served_message
from langchain_clef._output import Answer, Rebuilder, find_answer, leaves_of, strings_in, text_of
from langchain_clef._replay import Tape, exposes_writer, replayable
from langchain_clef._rewrite import plan_rewrite
from langchain_clef._scope import Operators
from langchain_clef._session import FactsOption, Grounds, Session, read_facts
from langchain_clef._values import detached

logger = logging.getLogger("clef_judge")


@dataclass(frozen=True)
class Options:
    """See `ClefJudgeRunnable`."""

    llm: Runnable[Any, Any] | None
    question: Selector | None
    evidence: Selector | None
    answer: Selector | None
    history: Selector | None
    facts: FactsOption
    keep: Sequence[str]
    conversational: bool | None
    annotate: bool


@dataclass(frozen=True, repr=False)
class _Draft:
    output: Any
    answer: Answer
    writer: ModelCall | None

    @property
    def message(self) -> BaseMessage | None:
        if isinstance(self.answer, BaseMessage):
            return self.answer
        # A parser took the text out, so the shape of the model's content no longer matters.
        reply = self.writer.reply if self.writer else None
        return reply.model_copy(update={"content": self.answer}) if reply else None


class Request:
    """What a chain was asked, read before it runs, since its steps may edit the input in place."""

    def __init__(self, value: Any, options: Options) -> None:
        self.value = value
        self.leaves = list(leaves_of(value))
        self.strings = set(strings_in(self.leaves))
        self.error: ClefError | None = None
        self.question: str | None = None
        self.history: list[Turn] | None = None
        try:
            self.question, self.history = read_input(value, options.question, options.history)
            self.facts = read_facts(options.facts, value)
        except Exception as error:
            self.error = as_failure(error)


class GatedChain:
    def __init__(self, chain: Runnable[Any, Any], gate: Gate, operators: Operators, options: Options) -> None:
        self.options = options
        if isinstance(chain, RunnablePassthrough):
            raise ConfigError(
                "Wrap the chain itself, as in ClefJudgeRunnable(chain, gate=gate). A gate that is piped "
                "after a chain comes too late: the draft has already streamed."
            )
        if gate.mode != "observe":
            refuse_leaks([chain, options.llm], operators)
        self._rewrites = gate.repair == "rewrite"
        self._exposes_writer = exposes_writer(chain)
        if self._rewrites and options.llm is None and not self._exposes_writer:
            raise ConfigError(
                "The model that writes the answer is inside a function or a graph, so a rewrite could skip "
                "what the chain does after it. Pass llm= (the model, piped into any such step), or give "
                "the gate repair='prune' or repair='off'."
            )
        self._chain: Runnable[Any, Any] = replayable(chain) if self._rewrites else chain

    def answer(self, session: Session, value: Any, kwargs: dict[str, Any]) -> Flow[tuple[Any, Outcome]]:
        request, tape, capture = Request(value, self.options), Tape(), session.capture
        # A step may append its draft to the input, which can be a graph's state or the caller's history.
        run = session.scope.invoke(self._chain, detached(value), **kwargs)
        with tape.loaded():
            output = yield from session.draft(guarded(run, capture, hears_writer=self._exposes_writer))
        drafts: list[_Draft] = []
        grounds = Grounds(request.question or "")

        def rewrite(prompt: Prompt) -> Flow[str]:
            tape.retake = plan(prompt) if plan else None
            with tape.loaded():
                rewritten = yield run
            drafts.append(self._read(rewritten, request, capture))
            return text_of(drafts[-1].answer)

        failure = None
        try:
            drafts.append(self._read(output, request, capture))
            grounds = self._grounds(request, drafts[0], capture)
        except Exception as error:
            failure = as_failure(error)
        if failure:
            outcome = yield from session.fail(failure)
        else:
            plan = plan_rewrite(tape, drafts[0].writer, self.options.llm, self.options.answer)
            outcome = yield from session.decide(grounds, text_of(drafts[0].answer), rewrite if plan else None)
            self._advise(outcome, capture, could_rewrite=plan is not None)
        return (yield from self._serve(session, outcome, request, grounds, drafts, output)), outcome

    def observe(self, session: Session, request: Request, output: Any) -> Flow[Outcome]:
        """Queue an output that has been served as it was."""
        text = ""
        try:
            draft = self._read(output, request, session.capture)
            text = text_of(draft.answer)
            grounds = self._grounds(request, draft, session.capture)
        except Exception as error:
            return (yield from session.fail(as_failure(error), text))
        return (yield from session.decide(grounds, text, None))

    def _read(self, output: Any, request: Request, capture: Capture) -> _Draft:
        answer = find_answer(output, self.options.answer, capture.replies, request.strings)
        return _Draft(output, answer, capture.writer_of(text_of(answer)))

    def _grounds(self, request: Request, draft: _Draft, capture: Capture) -> Grounds:
        if request.error:
            raise request.error
        options, question, history = self.options, request.question, request.history
        if question is None and options.question is None:
            question = next((query for query in capture.queries if isinstance(query, str)), None)
        if question is None:
            raise InputError("No question was found in the chain's input. Say where it is with question=.")
        if history is None and capture.history is not None:
            history = turns_if_any(capture.history)
        if options.evidence is None:
            sources = sources_seen(capture, draft.writer, question, request.strings)
        else:
            sources = as_sources(select("evidence", options.evidence, request.value, draft.output))
        is_chat = history is not None if options.conversational is None else options.conversational
        return Grounds(question, sources, history, request.facts, is_chat)

    def _serve(
        self,
        session: Session,
        outcome: Outcome,
        request: Request,
        grounds: Grounds,
        drafts: Sequence[_Draft],
        output: Any,
    ) -> Flow[Any]:
        messages = [message for draft in drafts if (message := draft.message) is not None]
        served = served_message(outcome, messages, grounds.sources, annotate=self.options.annotate)
        yield from session.serve(outcome, grounds, served, drafts[0].writer if drafts else None)
        if not drafts:  # The output was not understood, so none of it is known to be safe.
            key = self.options.answer if isinstance(self.options.answer, str) else "answer"
            return {key: outcome.text} if fields_of(output) else outcome.text
        *earlier, last = drafts
        rejected = [text_of(draft.answer) for draft in earlier]
        given = request.strings | {source.passage.text for source in grounds.sources}
        rebuilder = Rebuilder(
            last.answer, served, given, request.leaves, session.capture, drafts[0].writer, rejected
        )
        return rebuilder.rebuild(last.output, self.options.keep)

    def _advise(self, outcome: Outcome, capture: Capture, *, could_rewrite: bool) -> None:
        if outcome.reason is Reason.REJECTED and self._rewrites and not could_rewrite:
            logger.warning(
                "Run %s was not repaired: a rewrite might have skipped what the chain does after its model. "
                "Pass llm= as the model piped into those steps, or use repair='prune'.",
                outcome.run_id,
            )
        is_empty_search = bool(capture.document_lists) and not capture.document_lists[-1]
        if outcome.reason is Reason.NO_EVIDENCE and self.options.evidence is None and not is_empty_search:
            logger.warning(
                "Run %s found no retrieved text in the writer's prompt. If there was some, pass evidence=.",
                outcome.run_id,
            )
