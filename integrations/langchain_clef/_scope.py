"""The quiet scope: a config under which only operators' tracers hear what a chain does."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeAlias

from langchain_core.callbacks import (
    BaseCallbackHandler,
    BaseCallbackManager,
    CallbackManager,
    UsageMetadataCallbackHandler,
)
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers import LangChainTracer
from langsmith.run_helpers import get_current_run_tree, set_tracing_parent

from clef_judge import ConfigError
from clef_judge.adapters import Step

Tracers: TypeAlias = Sequence[BaseCallbackHandler | type[BaseCallbackHandler]]

# Not `BaseTracer`: the handler behind `astream_log` is one.
_BUILT_IN = (LangChainTracer, UsageMetadataCallbackHandler)
_RUNTIME = "__pregel_runtime"
_CHECKPOINT_KEYS = ("checkpoint_ns", "checkpoint_id", "checkpoint_map")

_current: ContextVar[RunnableConfig | None] = ContextVar("clef_quiet_config", default=None)


class Operators:
    """The handlers that may see rejected drafts."""

    def __init__(self, tracers: Tracers = ()) -> None:
        if not isinstance(tracers, Sequence) or not all(map(_names_a_tracer, tracers)):
            raise ConfigError(
                "tracers must be a list of callback handlers or of their own classes. A base class of "
                "LangChain's would also let in the handlers that stream to end users."
            )
        self._classes = (*_BUILT_IN, *(named for named in tracers if isinstance(named, type)))
        self._instances = [named for named in tracers if not isinstance(named, type)]

    def __contains__(self, handler: object) -> bool:
        return isinstance(handler, self._classes) or any(handler is named for named in self._instances)


def _names_a_tracer(named: object) -> bool:
    if not isinstance(named, type):
        return isinstance(named, BaseCallbackHandler)
    is_base = named.__module__ in ("langchain_core.callbacks.base", "langchain_core.tracers.base")
    return issubclass(named, BaseCallbackHandler) and not is_base


def manager_of(config: RunnableConfig) -> BaseCallbackManager:
    """A copy of the config's callbacks, as a manager."""
    callbacks = config.get("callbacks") or []
    if isinstance(callbacks, BaseCallbackManager):
        return callbacks.copy()
    return CallbackManager(handlers=list(callbacks), inheritable_handlers=list(callbacks))


def runtime_of(config: RunnableConfig) -> Any:
    """LangGraph's runtime, if this is inside a graph."""
    return config.get("configurable", {}).get(_RUNTIME)


def mute(runtime: Any) -> Any:
    return runtime.override(stream_writer=lambda _: None)


@contextmanager
def ambient(config: RunnableConfig) -> Iterator[None]:
    """Make `config` the one that runnables inherit when they are given none."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def is_quiet() -> bool:
    """Whether a runnable that is called now would inherit a quiet config."""
    return _current.get() is not None and _current.get() is var_child_runnable_config.get()


class QuietScope:
    """Derives the quiet config from a caller's.

    Args:
        config: The caller's config.
        operators: The handlers to keep.
        listener: A private handler to add.
        detach: Also cut inner graphs off from the outer one's streams and checkpointer.
    """

    def __init__(
        self,
        config: RunnableConfig,
        operators: Operators,
        listener: BaseCallbackHandler | None = None,
        *,
        detach: bool = True,
    ) -> None:
        manager = manager_of(config)
        manager.handlers = [handler for handler in manager.handlers if handler in operators]
        manager.inheritable_handlers = [h for h in manager.inheritable_handlers if h in operators]
        # Other tracers do not hear of LangSmith's stage runs, so for them those must not become parents.
        has_others = not all(isinstance(handler, _BUILT_IN) for handler in manager.handlers)
        self._parent = get_current_run_tree() if has_others else None
        if listener is not None:
            manager.add_handler(listener, inherit=True)
        configurable = {
            key: value
            for key, value in config.get("configurable", {}).items()
            if not (detach and (key.startswith("__pregel_") or key in _CHECKPOINT_KEYS))
        }
        if (runtime := runtime_of(config)) is not None:
            configurable[_RUNTIME] = mute(runtime)  # Keeps `runtime.context` and the store.
        self.config: RunnableConfig = {**config, "callbacks": manager, "configurable": configurable}

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make the quiet config ambient too, since bindings and graphs merge the ambient one back in."""
        token = _current.set(self.config)
        try:
            with ambient(self.config):
                yield
        finally:
            _current.reset(token)

    def invoke(self, runnable: Runnable[Any, Any], value: Any, **kwargs: Any) -> Step:
        return self.step(
            lambda: runnable.invoke(value, self.config, **kwargs),
            lambda: runnable.ainvoke(value, self.config, **kwargs),
        )

    def step(self, call: Callable[[], Any], acall: Callable[[], Awaitable[Any]]) -> Step:
        def quiet_call() -> Any:
            with self.entered(), self._nested():
                return call()

        async def quiet_acall() -> Any:
            with self.entered(), self._nested():
                return await acall()

        return Step(quiet_call, quiet_acall)

    def _nested(self) -> AbstractContextManager[None]:
        return nullcontext() if self._parent is None else set_tracing_parent(self._parent)
