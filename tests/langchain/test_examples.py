import json
import runpy
import socket
import threading
from pathlib import Path

import httpx
import pytest
import uvicorn

from clef_judge import ClefClient
from clef_judge.testing import Fault, SystemOneServer
from tests.langchain.kit import NOTICE

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name, run_name=None):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name=run_name)


@pytest.mark.parametrize(
    ("name", "beginnings"),
    [
        (
            "langchain_chain",
            [
                "released (repaired=False): Members",
                "released (repaired=True): Members",
                "abstained (repaired=True): I",
            ],
        ),
        ("langchain_agent", ["no_claims (repaired=False): Hello", "passed (repaired=True): Members"]),
        (
            "triage",
            [
                "Route(queue='technical', page_on_call=True)",
                "Route(queue='billing', page_on_call=False)",
                "Route(queue='front desk', page_on_call=False)",
            ],
        ),
        ("tool_guard", ["run: archive_file", "confirm: delete_file", "block: delete_folder"]),
        ("moderation", ["publish", "review", "remove"]),
    ],
)
def test_an_example_prints_each_of_its_cases(name, beginnings, capsys):
    load(name, "__main__")
    lines = capsys.readouterr().out.splitlines()
    assert [line[: len(start)] for line, start in zip(lines, beginnings, strict=True)] == beginnings


def test_the_decision_examples_fail_closed():
    with SystemOneServer(faults=lambda _: Fault.error(503)) as server:
        client = ClefClient(url=server.url, retries=0)
        assert load("triage")["triage"](client, "Help").queue == "front desk"
        assert load("tool_guard")["guard"](client, "Archive it.", {"name": "archive_file"}) == "block"
        assert load("moderation")["moderate"](client, "Nice kettle.") == "review"


def test_the_fastapi_endpoint_streams_progress_and_only_the_released_text():
    server = uvicorn.Server(uvicorn.Config(load("fastapi_streaming")["app"], log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/ask"
            body = httpx.get(
                url, params={"question": "Who can return items?"}, timeout=60, trust_env=False
            ).text
        finally:
            server.should_exit = True
            thread.join()
    *progress, text, outcome = [
        json.loads(line[6:]) for line in body.splitlines() if line.startswith("data: ")
    ]
    assert [event["stage"] for event in progress] == ["drafting", "judging", "repairing", "judging"]
    assert (text, outcome["status"]) == ("Members can return unopened items within 30 days [1].", "released")
    assert "any item" not in body


@pytest.mark.models
def test_a_real_model_vector_store_and_judge(capsys):
    load("langchain_local", "__main__")
    shipping, gift_cards, founder = [
        line.strip() for line in capsys.readouterr().out.splitlines() if line.startswith("  ")
    ]
    assert shipping.startswith("released")
    assert "5" in shipping
    assert "30 days" not in gift_cards
    assert founder == f"abstained: {NOTICE}"
