import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, tmp_path):
    # LlamaIndex has a model cache of its own; share Hugging Face's, so that nothing is downloaded twice.
    cache = Path(os.environ.get("HF_HOME", Path.home() / ".cache/huggingface")) / "hub"
    environment = os.environ | {"LLAMA_INDEX_CACHE_DIR": os.environ.get("HF_HUB_CACHE", str(cache))}
    done = subprocess.run(
        [sys.executable, EXAMPLES / name], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_chat_and_agent(tmp_path):
    served, _, evaluated = run("llamaindex_chat_and_agent.py", tmp_path).partition("Evaluation:")
    assert served.count("Members have 30 days") == 3
    assert "90 days" not in served
    assert "Agent repaired: True" in served
    assert "(contradicted)" in evaluated


@pytest.mark.models
def test_vector_index(tmp_path):
    shipping, returns, warranty = run("llamaindex_vector_index.py", tmp_path).strip().split("\n\n")
    assert "released: Standard shipping takes 3 to 5 business days [1]." in shipping
    assert "released, after a repair: Members can return" in returns
    assert "[1] Members can return unopened items" in returns
    assert "abstained" in warranty
    assert "ten-year" not in warranty
