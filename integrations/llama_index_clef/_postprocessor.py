"""Prepare retrieved nodes to be evidence."""

import logging
from itertools import compress

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import NodeWithScore, QueryBundle
from llama_index_instrumentation import get_dispatcher
from pydantic import Field

from clef_judge import ClefError, Judge
from clef_judge.adapters import Flow, adrive, drive, freeze, screen
from llama_index_clef._numbering import numbered, writer_view

logger = logging.getLogger("clef_judge")
_dispatcher = get_dispatcher(__name__)


class ClefEvidencePostprocessor(BaseNodePostprocessor):
    """Hands the synthesizer numbered copies of the nodes, so that the LLM can cite them as `[1]`.

    It runs before the answer is written, so it gates nothing. List it after any reranker.
    """

    judge: Judge | None = Field(default=None, exclude=True)
    """Drops the nodes that do not bear on the query, 64 to a call. If it fails, none is dropped."""
    deadline: float = Field(default=30, gt=0, allow_inf_nan=False)
    """Seconds that the judge may take."""

    model_config = {"extra": "forbid"}  # noqa: RUF012 (pydantic's)

    @classmethod
    def class_name(cls) -> str:
        return "ClefEvidencePostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        return drive(self._prepare(nodes, query_bundle))

    @_dispatcher.span  # LlamaIndex gives only the sync method one, and a capture learns the numbers from it.
    async def _apostprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        return await adrive(self._prepare(nodes, query_bundle))

    def _prepare(self, nodes: list[NodeWithScore], query: QueryBundle | None) -> Flow[list[NodeWithScore]]:
        if self.judge is not None and query is not None:
            views = [writer_view(node.node) for node in nodes]
            readable = [view for view in views if view.strip()]  # A judge cannot tell what an image is about.
            try:
                kept = iter(
                    (yield from screen(self.judge, freeze(query.query_str, readable), deadline=self.deadline))
                )
            except ClefError as error:
                logger.warning(
                    "No node was dropped, since screening failed (%s): %s", error.reason.value, error
                )
            else:
                nodes = list(compress(nodes, [next(kept) if view.strip() else True for view in views]))
        return [
            NodeWithScore(node=numbered(node.node, number), score=node.score)
            for number, node in enumerate(nodes, 1)
        ]
