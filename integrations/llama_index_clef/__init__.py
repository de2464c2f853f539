"""LlamaIndex adapters for clef-judge."""

from clef_judge.adapters import require

require("llamaindex", "llama_index")

from llama_index_clef._agent import ClefFunctionAgent  # noqa: E402
from llama_index_clef._chat_engine import ClefChatEngine  # noqa: E402
from llama_index_clef._evaluator import ClefEvaluator  # noqa: E402
from llama_index_clef._postprocessor import ClefEvidencePostprocessor  # noqa: E402
from llama_index_clef._query_engine import ClefQueryEngine  # noqa: E402
from llama_index_clef._query_tool import ClefQueryTool  # noqa: E402

__all__ = [
    "ClefChatEngine",
    "ClefEvaluator",
    "ClefEvidencePostprocessor",
    "ClefFunctionAgent",
    "ClefQueryEngine",
    "ClefQueryTool",
]
