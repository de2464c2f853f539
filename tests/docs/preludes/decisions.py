"""Names that docs/decisions.md takes as given."""

from tests.langchain.shop import llm, search  # noqa: F401
