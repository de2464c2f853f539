"""Report a run to LlamaIndex's span handlers, and to LangSmith when that is switched on."""

import inspect
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llama_index_instrumentation import get_dispatcher
from llama_index_instrumentation.dispatcher import active_instrument_tags, instrument_tags
from llama_index_instrumentation.span import active_span_id
from llama_index_instrumentation.span_handlers import NullSpanHandler

from clef_judge import ClefError
from clef_judge.adapters import RunRecord, Stage, Tracer, langsmith_trace
from llama_index_clef._capture import CaptureHandler

_dispatcher = get_dispatcher("llama_index_clef")


@contextmanager
def traced(name: str, **inputs: Any) -> Iterator[tuple[Tracer, ...]]:
    """Yield the tracers of one run, and tag its spans and events as ones that may hold a draft."""
    handlers = (*_dispatcher.span_handlers, *_dispatcher.root.span_handlers)
    heard = any(type(handler) not in (NullSpanHandler, CaptureHandler) for handler in handlers)
    with (
        instrument_tags({**active_instrument_tags.get(), "clef_unverified": True}),
        langsmith_trace(name, inputs) as tracers,
    ):
        yield (*tracers, _SpanTracer()) if heard else tracers


class _SpanTracer:
    """Opens the span `Gate.<stage>` around each stage."""

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        span = f"Gate.{stage.name}-{uuid.uuid4()}"
        names = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in stage.inputs]
        bound = inspect.Signature(names).bind(**stage.inputs)
        parent = active_span_id.get()
        token = active_span_id.set(span)
        _dispatcher.span_enter(span, bound, parent_id=parent, tags=active_instrument_tags.get())
        try:
            yield
            if stage.error is None:
                _dispatcher.span_exit(span, bound, result=stage.outputs)
            else:
                _dispatcher.span_drop(span, bound, err=ClefError(stage.error))
        finally:
            active_span_id.reset(token)

    def finish(self, record: RunRecord) -> None:
        """The span of the `release` stage already has the outcome."""
