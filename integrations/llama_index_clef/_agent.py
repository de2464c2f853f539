"""The gate inside a function-calling agent."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from llama_index.core.agent.workflow import (
    AgentInput,
    AgentOutput,
    AgentStream,
    FunctionAgent,
    ToolCallResult,
)
from llama_index.core.agent.workflow.agent_context import AgentContext
from llama_index.core.base.llms.types import ChatMessage, MessageRole, ThinkingBlock, ToolCallBlock
from llama_index.core.memory import BaseMemory
from llama_index.core.tools import AsyncBaseTool, BaseTool, QueryEngineTool
from llama_index.core.workflow import Context
from pydantic import PrivateAttr

from clef_judge import ConfigError, Gate, Outcome, Passage
from clef_judge.adapters import DraftLike, Flow, Prompt, Step, adrive, harmless
from llama_index_clef._agent_evidence import evidence_in, in_one_sequence, remember
from llama_index_clef._agent_tools import is_watched, watched, watched_retriever
from llama_index_clef._capture import ModelCall
from llama_index_clef._guard import Exchange, FactsSource, Guard, fixed_facts, history_of
from llama_index_clef._responses import AnyResponse
from llama_index_clef._rewrite import continued
from llama_index_clef._spans import traced

# What providers need back with a tool call. Other extra fields can hold the model's reasoning.
_CALL_FIELDS = ("tool_calls", "function_call", "thought_signatures")


class ClefFunctionAgent(FunctionAgent):
    """A `FunctionAgent` whose events, result and memory hold only what the gate released, or its notice.

    The evidence is what its tools returned. An answer that a query engine writes inside a tool is gated
    too, and its sources are the evidence. The outcome is in `result.metadata["clef"]`.

    Args:
        gate: A gate with `release=` set.
        facts: What the application vouches for, or a function that gives it for each answer.
        **kwargs: Those of `FunctionAgent`.

    Raises:
        ConfigError: An option would let text past the gate: `output_cls`, `early_stopping_method="generate"`,
            or `return_direct` on a tool that is not a query tool.
    """

    _guard: Guard = PrivateAttr()

    def __init__(self, *, gate: Gate, facts: FactsSource = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._guard = Guard(gate, facts=fixed_facts(facts))
        self._refuse_unjudged_endings(self.early_stopping_method)
        # Done now as well as in `get_tools`, because `AgentWorkflow` reads these fields directly.
        self.tools = [self._watched(tool) for tool in self.tools or () if isinstance(tool, BaseTool)]
        if self.tool_retriever is not None:
            self.tool_retriever = watched_retriever(self.tool_retriever, self._watched)

    async def get_tools(self, input_str: str | None = None) -> Sequence[AsyncBaseTool]:
        return [self._watched(tool) for tool in await super().get_tools(input_str)]

    async def take_step(
        self,
        ctx: AgentContext,
        llm_input: list[ChatMessage],
        tools: Sequence[AsyncBaseTool],
        memory: BaseMemory,
    ) -> AgentOutput:
        scratchpad: list[ChatMessage] = await ctx.store.get(self.scratchpad_key, default=[])
        conversation = [*llm_input, *scratchpad]
        asked = max(
            (i for i, message in enumerate(conversation) if message.role == MessageRole.USER), default=0
        )
        question = await ctx.store.get("user_msg_str", default=None) or conversation[asked].content or ""
        with traced("ClefFunctionAgent", question=question) as tracers:
            exchange = self._guard.begin(question, tracers)
            exchange.history = history_of(conversation[:asked])
            if self._guard.observes:
                output = await super().take_step(ctx, llm_input, tools, memory)
                if not output.tool_calls:
                    with harmless("Observing an answer"):
                        evidence = await evidence_in(ctx, conversation, tools)
                        outcome = await self._decide(exchange, conversation, tools, evidence, str(output))
                        output.metadata = {"clef": outcome.to_dict()}
                return output
            # `FunctionAgent.take_step` is not called: it streams the draft and saves it in the context.
            output = await self._gated_step(ctx, exchange, conversation, tools)
        await ctx.store.set(self.scratchpad_key, [*scratchpad, output.response])
        if self.streaming:
            text, calls = str(output), list(output.tool_calls)
            ctx.write_event_to_stream(
                AgentStream(delta=text, response=text, tool_calls=calls, current_agent_name=self.name)
            )
        return output

    async def handle_tool_call_results(
        self, ctx: Context, results: list[ToolCallResult], memory: BaseMemory
    ) -> None:
        if not self._guard.observes:
            results = await in_one_sequence(ctx, results)
        await remember(ctx, results)
        await super().handle_tool_call_results(ctx, results, memory)

    async def finalize(self, ctx: Context, output: AgentOutput, memory: BaseMemory) -> AgentOutput:
        if isinstance(output.raw, AnyResponse) and (outcome := (output.raw.metadata or {}).get("clef")):
            output.metadata = {"clef": outcome}  # A query tool's answer is returned directly.
        return await super().finalize(ctx, output, memory)

    async def _gated_step(
        self,
        ctx: AgentContext,
        exchange: Exchange,
        conversation: list[ChatMessage],
        tools: Sequence[AsyncBaseTool],
    ) -> AgentOutput:
        if not self.llm.metadata.is_function_calling_model:
            raise ConfigError("ClefFunctionAgent needs a function-calling LLM.")
        if not all(is_watched(tool) or tool.metadata.name == "handoff" for tool in tools):
            raise ConfigError(
                "In an AgentWorkflow, give ClefFunctionAgent tools= or tool_retriever= when you build it."
            )
        self._refuse_unjudged_endings(await ctx.store.get("early_stopping_method", default=None))
        ctx.write_event_to_stream(AgentInput(input=conversation, current_agent_name=self.name))
        evidence = await evidence_in(ctx, conversation, tools)
        message, calls = await adrive(self._guard.draft(exchange, self._ask(conversation, tools)))
        if calls:
            return AgentOutput(response=_calls_alone(message), tool_calls=calls, current_agent_name=self.name)
        outcome = await self._decide(exchange, conversation, tools, evidence, message.content or "")
        output = AgentOutput(
            response=ChatMessage(role="assistant", content=outcome.text), current_agent_name=self.name
        )
        output.metadata = {"clef": outcome.to_dict()}
        return output

    def _ask(
        self, conversation: list[ChatMessage], tools: Sequence[AsyncBaseTool]
    ) -> Flow[tuple[ChatMessage, Any]]:
        ask = partial(self._get_response, conversation, tools)
        reply = yield Step(ask, ask)
        llm: Any = self.llm
        return reply.message, llm.get_tool_calls_from_response(reply, error_on_no_tool_call=False)

    async def _decide(
        self,
        exchange: Exchange,
        conversation: list[ChatMessage],
        tools: Sequence[AsyncBaseTool],
        evidence: list[Passage],
        draft: str,
    ) -> Outcome:
        llm: Any = self.llm

        def rewrite(prompt: Prompt) -> Flow[DraftLike]:
            # Some providers refuse a conversation that holds tool calls unless the tools come with it.
            messages = continued(ModelCall(llm, conversation), llm, prompt)
            ask = partial(llm.achat_with_tools, tools=tools, chat_history=messages)
            reply = yield Step(ask, ask)
            if llm.get_tool_calls_from_response(reply, error_on_no_tool_call=False):
                return ""  # The evidence is frozen, so asking for more is no answer.
            return reply.message.content or ""

        return await adrive(self._guard.decide(exchange, draft, evidence, rewrite))

    def _watched(self, tool: BaseTool) -> AsyncBaseTool:
        if tool.metadata.return_direct and not isinstance(tool, QueryEngineTool) and not self._guard.observes:
            raise ConfigError(
                f"The output of {tool.metadata.name} would be served unjudged. Set return_direct=False."
            )
        return watched(tool, self._guard)

    def _refuse_unjudged_endings(self, early_stopping_method: str | None) -> None:
        if not self._guard.observes and (self.output_cls or early_stopping_method == "generate"):
            raise ConfigError(
                "With output_cls or early_stopping_method='generate', the LLM writes once more after the "
                "gate. Use structured_output_fn, and early_stopping_method='force'."
            )


def _calls_alone(message: ChatMessage) -> ChatMessage:
    """A tool-calling message without its prose and reasoning, which no judge has read."""
    blocks = [
        block
        for block in message.blocks
        if isinstance(block, ToolCallBlock) or (isinstance(block, ThinkingBlock) and not block.content)
    ]
    extra = {name: value for name, value in message.additional_kwargs.items() if name in _CALL_FIELDS}
    return ChatMessage(role=message.role, blocks=blocks, additional_kwargs=extra)
