"""A gated query engine as an agent's tool."""

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.llms import LLM
from llama_index.core.tools import QueryEngineTool, ToolMetadata
from llama_index.core.tools.query_engine import DEFAULT_DESCRIPTION, DEFAULT_NAME

from clef_judge import ConfigError, Gate
from llama_index_clef._guard import FactsSource
from llama_index_clef._query_engine import ClefQueryEngine


class ClefQueryTool(QueryEngineTool):
    """A query tool whose output is a released answer or a notice. Build it with `from_defaults`.

    It gates the tool alone: an ordinary agent can still answer without it. `ClefFunctionAgent` cannot.
    """

    def __init__(
        self, query_engine: ClefQueryEngine, metadata: ToolMetadata, resolve_input_errors: bool = True
    ) -> None:
        if not isinstance(query_engine, ClefQueryEngine):
            raise ConfigError("Use ClefQueryTool.from_defaults(query_engine, gate=gate).")
        super().__init__(query_engine, metadata, resolve_input_errors)

    @classmethod
    def from_defaults(  # type: ignore[override]
        cls,
        query_engine: BaseQueryEngine,
        name: str | None = None,
        description: str | None = None,
        return_direct: bool = True,
        resolve_input_errors: bool = True,
        *,
        gate: Gate,
        llm: LLM | None = None,
        facts: FactsSource = None,
    ) -> "ClefQueryTool":
        """Gate `query_engine` as `ClefQueryEngine` does, and make it a tool.

        `return_direct` is on, since an ordinary agent would otherwise write a new, unjudged answer.
        """
        engine = ClefQueryEngine(query_engine, gate=gate, llm=llm, facts=facts, streaming=False)
        metadata = ToolMetadata(
            description or DEFAULT_DESCRIPTION, name or DEFAULT_NAME, return_direct=return_direct
        )
        return cls(engine, metadata, resolve_input_errors)
