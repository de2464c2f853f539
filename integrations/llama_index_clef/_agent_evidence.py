"""The evidence in an agent's conversation: what its tools returned, in this turn and in earlier ones."""

import hashlib
from collections.abc import Iterable, Sequence

from llama_index.core.agent.workflow import ToolCallResult
from llama_index.core.agent.workflow.agent_context import AgentContext
from llama_index.core.base.llms.types import ChatMessage, MessageRole, ToolCallBlock
from llama_index.core.tools import BaseTool, QueryEngineTool

from clef_judge import Passage
from llama_index_clef._agent_tools import SourcedOutput
from llama_index_clef._tool_numbers import split_numbered

# Kept in the context as plain JSON, so that it survives `ctx.to_dict()`. Messages cannot carry it, since
# their extra fields are sent to the provider.
_STORE_KEY = "clef_evidence"
_COUNT_KEY = "clef_passages_this_turn"

_Ledger = dict[str, list[list[str | None]]]


async def in_one_sequence(ctx: AgentContext, results: Iterable[ToolCallResult]) -> list[ToolCallResult]:
    """Copies of `results` whose numbers go on from those of the turn's earlier results."""
    offset: int = await ctx.store.get(_COUNT_KEY, default=0)
    continued = []
    for result in results:
        if isinstance(output := result.tool_output, SourcedOutput):
            if offset and not result.return_direct:
                result = result.model_copy(update={"tool_output": output.counted_from(offset)})
            offset += len(output.passages)
        continued.append(result)
    return continued


async def remember(ctx: AgentContext, results: Iterable[ToolCallResult]) -> None:
    """Note the evidence behind each tool result. An error or a hand-off has none."""
    ledger: _Ledger = await ctx.store.get(_STORE_KEY, default={})
    for result in results:
        output = result.tool_output
        passages = output.passages if isinstance(output, SourcedOutput) else []
        message = ChatMessage(blocks=output.blocks, additional_kwargs={"tool_call_id": result.tool_id})
        ledger[_key(message)] = [[passage.text, passage.id, passage.version] for passage in passages]
    await ctx.store.set(_STORE_KEY, ledger)


async def evidence_in(
    ctx: AgentContext, conversation: Sequence[ChatMessage], tools: Iterable[BaseTool]
) -> list[Passage]:
    """The passages behind the tool messages of `conversation`, the latest turn's first.

    It also notes how many this turn has, for `in_one_sequence`.
    """
    # The messages of these count as they stand when they come from a memory alone.
    data_tools = {tool.metadata.name for tool in tools if not isinstance(tool, QueryEngineTool)} - {"handoff"}
    ledger: _Ledger = await ctx.store.get(_STORE_KEY, default={})
    in_use: _Ledger = {}
    turns: list[list[Passage]] = [[]]
    called: dict[str | None, str] = {}
    for message in conversation:
        called |= {b.tool_call_id: b.tool_name for b in message.blocks if isinstance(b, ToolCallBlock)}
        if message.role == MessageRole.USER:
            turns.append([])
        elif message.role == MessageRole.TOOL:
            name = called.get(message.additional_kwargs.get("tool_call_id"))
            if (key := _key(message)) in ledger:
                in_use[key] = ledger[key]
                turns[-1] += [Passage(text or "", id, version) for text, id, version in ledger[key]]
            elif name is not None and name in data_tools:
                text = message.content or ""
                turns[-1] += split_numbered(text, name, len(turns[-1]) + 1) or [Passage(text, name)]
    await ctx.store.set(_STORE_KEY, in_use)  # What has left the conversation is forgotten here too.
    await ctx.store.set(_COUNT_KEY, len(turns[-1]))
    # A follow-up that calls no tool cites by the numbers of the last turn that did.
    latest, *earlier = [turn for turn in reversed(turns) if turn] or [[]]
    known = {passage.text for passage in latest} | {""}
    return latest + list({p.text: p for turn in earlier for p in turn if p.text not in known}.values())


def _key(message: ChatMessage) -> str:
    """Some providers reuse call ids, so the content counts too."""
    named = f"{message.additional_kwargs.get('tool_call_id')}\n{message.content or ''}"
    return hashlib.sha256(named.encode("utf-8", "replace")).hexdigest()
