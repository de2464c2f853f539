"""The LlamaIndex half of `clef-judge demo`: a query engine whose LLM is scripted."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

from llama_index.core.llms import CompletionResponse, MockLLM
from llama_index.core.llms.callbacks import llm_completion_callback
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

from clef_judge import Gate, Passage
from llama_index_clef._postprocessor import ClefEvidencePostprocessor
from llama_index_clef._query_engine import ClefQueryEngine


def ask(gate: Gate, search: Callable[[str], list[Passage]], question: str, drafts: list[str]) -> str:
    replies = cycle(drafts)

    class Policies(BaseRetriever):
        def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
            found = search(query_bundle.query_str)
            return [NodeWithScore(node=TextNode(text=passage.text, id_=passage.id)) for passage in found]

    class Scripted(MockLLM):
        @llm_completion_callback()
        def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
            return CompletionResponse(text=next(replies))

    engine = RetrieverQueryEngine.from_args(
        Policies(), llm=Scripted(max_tokens=None), node_postprocessors=[ClefEvidencePostprocessor()]
    )
    return str(ClefQueryEngine(engine, gate=gate).query(question))
