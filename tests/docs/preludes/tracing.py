"""Names that docs/tracing.md takes as given. LangSmith is a loopback stand-in."""

import uuid
from datetime import UTC, datetime

from langsmith.schemas import Example

from tests.langchain.shop import rag_chain  # noqa: F401
from tests.langsmith_server import LangSmithServer

client = LangSmithServer().__enter__().client  # Its thread ends with the process.
examples = [
    Example(
        id=uuid.uuid4(),
        dataset_id=uuid.uuid4(),
        created_at=datetime.now(UTC),
        inputs={"input": "Who can return an item?"},
    )
]
