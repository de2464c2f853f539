"""Tell whether an engine's answer is just what its last LLM call wrote.

Only then is a rewrite faithful: no step after the model, such as redaction, would be skipped.
"""

from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
)
from llama_index.core.llms.structured_llm import StructuredLLM
from llama_index.core.query_engine import (
    CitationQueryEngine,
    MultiStepQueryEngine,
    RetrieverQueryEngine,
    RouterQueryEngine,
    SubQuestionQueryEngine,
    TransformQueryEngine,
)
from llama_index.core.response_synthesizers import Generation, Refine, SimpleSummarize, TreeSummarize

_BEFORE_THE_MODEL = frozenset({"__init__", "retrieve", "aretrieve", "_get_nodes", "_aget_nodes"})


def ends_with_its_model(part: object) -> bool:
    """Whether `part`, an engine or a synthesizer, is known to return its LLM's last reply as it is."""
    if _overrides_behaviour(type(part)):
        return False
    match part:
        case (
            RetrieverQueryEngine() | CitationQueryEngine() | SubQuestionQueryEngine() | MultiStepQueryEngine()
        ):
            return ends_with_its_model(part._response_synthesizer)
        case RouterQueryEngine():
            return all(map(ends_with_its_model, [part._summarizer, *part._query_engines]))
        case TransformQueryEngine() | CondenseQuestionChatEngine():
            return ends_with_its_model(part._query_engine)
        case ContextChatEngine() | CondensePlusContextChatEngine():
            return not isinstance(part._llm, StructuredLLM)
        case Refine() | TreeSummarize() | SimpleSummarize() | Generation():
            filters = getattr(part, "_structured_answer_filtering", False)
            return not (part._output_cls or filters or isinstance(part._llm, StructuredLLM))
    return False


def _overrides_behaviour(kind: type) -> bool:
    stock = [base for base in kind.__mro__ if base.__module__.startswith("llama_index.core.")]
    return any(
        callable(value) and name not in _BEFORE_THE_MODEL and any(name in vars(base) for base in stock)
        for own in kind.__mro__
        if own not in stock and own.__module__ not in ("builtins", "abc", "llama_index_instrumentation")
        for name, value in vars(own).items()
    )
