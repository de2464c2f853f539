import pytest
from llama_index.core import MockEmbedding, Settings

from tests.llamaindex.support import ScriptedLLM


@pytest.fixture(autouse=True)
def no_default_models(monkeypatch):
    """LlamaIndex would otherwise fall back to OpenAI."""
    monkeypatch.setattr(Settings, "_llm", ScriptedLLM(AssertionError("The default LLM was called.")))
    monkeypatch.setattr(Settings, "_embed_model", MockEmbedding(embed_dim=4))
