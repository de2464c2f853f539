"""Look inside a chain: what it is made of, and whether a draft could get out of it."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import BaseLanguageModel
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.tools import BaseTool

from clef_judge import ConfigError
from langchain_clef._scope import Operators

_MEMORY_WRITES = {"save_context", "asave_context", "add_ai_message"}
_CALL_DEPTH = 3  # How many plain functions deep a model or a graph is looked for.
_MOST_PARTS = 500  # A longer collection is data, such as a corpus that a function searches.


def is_a(value: object, *class_names: str) -> bool:
    """`isinstance` for classes of LangChain that are deprecated or in packages that we do not require."""
    return any(c.__name__ in class_names and c.__module__.startswith("lang") for c in type(value).__mro__)


def core_of(runnable: object) -> object:
    """What is left without bindings, retries, fallbacks and configurable fields."""
    if isinstance(runnable, RunnableBindingBase):
        return core_of(runnable.bound)
    if isinstance(runnable, RunnableWithFallbacks):
        return core_of(runnable.runnable)
    return core_of(runnable.default) if isinstance(runnable, DynamicRunnable) else runnable


def is_model(runnable: object) -> bool:
    core = core_of(runnable)
    return isinstance(core, BaseLanguageModel) or is_a(core, "_ConfigurableModel")  # From `init_chat_model`.


def has_model(runnable: object) -> bool:
    return any(map(is_model, parts_of(runnable)))


def parts_of(root: object) -> Iterator[object]:
    """`root`, and each runnable and function that it can be seen to use, outside retrievers and tools."""
    seen: dict[int, object] = {}
    pending = [(root, _CALL_DEPTH)]
    while pending:
        part, depth = pending.pop()
        if id(part) in seen or isinstance(core_of(part), BaseRetriever | BaseTool):
            continue
        seen[id(part)] = part
        if isinstance(part, Runnable):
            yield part
            if not isinstance(part, BaseLanguageModel):
                pending += [(child, _CALL_DEPTH) for child in _flatten(_members(part))]
        elif depth and (function := _function_of(part)):
            yield function
            pending += [(child, depth - 1) for child in _flatten(_references(part, function))]


def _members(runnable: Runnable[Any, Any]) -> Iterable[Any]:
    if is_a(runnable, "Pregel"):
        return [node.bound for node in vars(runnable)["nodes"].values()]
    members = list(vars(runnable).values())
    if is_a(runnable, "AgentExecutor"):
        members += vars(vars(runnable)["agent"]).values()
    return members


def _flatten(values: Iterable[Any], depth: int = 2) -> Iterator[Any]:
    for value in values:
        if not isinstance(value, list | tuple | dict):
            yield value
        elif depth and len(value) <= _MOST_PARTS:
            yield from _flatten(value.values() if isinstance(value, dict) else value, depth - 1)


def _function_of(value: object) -> FunctionType | None:
    while isinstance(value, partial):
        value = value.func
    value = value.__func__ if inspect.ismethod(value) else value
    return value if isinstance(value, FunctionType) else None


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(c) for c in code.co_consts if isinstance(c, CodeType)))


def _references(value: object, function: FunctionType) -> list[Any]:
    names = _names(function.__code__)
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:  # Not assigned yet.
            continue
    found += function.__defaults__ or ()
    while isinstance(value, partial):
        found += [*value.args, *value.keywords.values()]
        value = value.func
    if inspect.ismethod(value):
        found.append(value.__self__)
    owners = [
        vars(owner) for owner in found if hasattr(owner, "__dict__") and not isinstance(owner, Runnable)
    ]
    return found + [owner[name] for owner in owners for name in names if name in owner]


def refuse_leaks(chains: Iterable[object], operators: Operators) -> None:
    """Raise `ConfigError` if part of `chains` would store or send a draft before the gate has judged it."""
    parts = [part for chain in chains for part in parts_of(chain)]
    for part in parts:
        if _keeps_history(part):
            raise ConfigError(
                "The chain saves messages to a memory, which would keep rejected drafts. Take the memory "
                "out, pass the history in as input, and save what the gate returns: for example, "
                "RunnableWithMessageHistory(ClefJudgeRunnable(chain, gate=gate), ...)."
            )
        if is_a(part, "Pregel") and vars(part).get("checkpointer"):
            raise ConfigError(
                "The graph has a checkpointer, which would keep rejected drafts. For an agent, use "
                "create_agent(..., middleware=[ClefJudgeMiddleware(gate=gate)]). For another graph, wrap "
                "the chain inside the node that answers, or compile it without the checkpointer."
            )
    for part in parts:
        refuse_bound_handlers(part, operators)


def refuse_bound_handlers(part: object, operators: Operators) -> None:
    if isinstance(part, RunnableBindingBase) and part.config_factories:
        raise ConfigError(
            "The chain has listeners, which would hear rejected drafts. "
            "Call with_listeners on the ClefJudgeRunnable instead."
        )
    members = vars(part) if isinstance(part, Runnable) else {}
    config = members.get("config")
    for bound in (members.get("callbacks"), config.get("callbacks") if isinstance(config, Mapping) else None):
        for handler in bound.handlers if isinstance(bound, BaseCallbackManager) else bound or ():
            if handler not in operators:
                raise ConfigError(
                    f"A {type(handler).__name__} is bound to {type(part).__name__} and would hear rejected "
                    "drafts. Pass it in the call's config, where it hears the served answer, or name it in "
                    "tracers= if only operators read it."
                )


def _keeps_history(part: object) -> bool:
    if isinstance(part, FunctionType):
        is_langchains = (part.__module__ or "").startswith("langchain_")
        return not is_langchains and bool(_names(part.__code__) & _MEMORY_WRITES)
    return is_a(part, "RunnableWithMessageHistory") or (
        is_a(part, "Chain") and bool(vars(part).get("memory"))
    )
