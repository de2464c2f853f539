import pytest
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.span_handlers import SimpleSpanHandler

from clef_judge import JudgeError
from clef_judge.testing import FakeJudge
from llama_index_clef import ClefChatEngine, ClefEvaluator, ClefFunctionAgent, ClefQueryEngine
from tests.langsmith_server import LangSmithServer
from tests.llamaindex.support import (
    BAD,
    FACT,
    GOOD,
    LIE,
    QUESTION,
    FixedRetriever,
    ScriptedLLM,
    ask,
    call,
    context,
    everything_in,
    make_gate,
    plain,
)

STAGES = ["draft", "freeze", "structure", "judge", "repair", "structure", "judge", "release"]


@pytest.fixture
def spans(monkeypatch):
    handler = SimpleSpanHandler()
    monkeypatch.setattr(get_dispatcher(), "span_handlers", [handler])  # Replacing ours, as applications do.
    return handler


def name_of(span_id):
    return span_id.partition("-")[0]


@pytest.mark.parametrize("method", ["query", "aquery"])
async def test_stages_are_spans_under_the_query(spans, method):
    response, _ = await ask(ClefQueryEngine(plain(ScriptedLLM(BAD, GOOD)), gate=make_gate()), method)
    tree = [(name_of(span.id_), name_of(span.parent_id or "")) for span in spans.completed_spans]
    stages = [(name, parent) for name, parent in tree if name.startswith("Gate.")]
    assert stages == [(f"Gate.{stage}", f"ClefQueryEngine._{method}") for stage in STAGES]
    assert (f"RetrieverQueryEngine.{method}", "Gate.draft") in tree
    assert "Gate.repair" in [parent for name, parent in tree if name.startswith("ScriptedLLM")]
    assert (str(response), spans.open_spans) == (GOOD, {})


def test_an_outage_drops_the_judges_span(spans):
    ClefQueryEngine(plain(ScriptedLLM(BAD)), gate=make_gate(FakeJudge(script=JudgeError("down")))).query(
        QUESTION
    )
    assert [name_of(span.id_) for span in spans.dropped_spans] == ["Gate.judge"]


def test_every_event_that_holds_a_draft_is_tagged(monkeypatch):
    events = []

    class Recorder(BaseEventHandler):
        def handle(self, event, **kwargs):
            events.append((LIE in everything_in(event), event.tags.get("clef_unverified", False)))

    monkeypatch.setattr(get_dispatcher(), "event_handlers", [Recorder()])
    ClefQueryEngine(plain(ScriptedLLM(BAD), streaming=True), gate=make_gate()).query(QUESTION)
    assert set(events) == {(True, True), (False, True), (False, False)}


@pytest.fixture
def langsmith():
    with LangSmithServer() as server:
        yield server


@pytest.mark.parametrize(
    ("name", "method"),
    [("ClefQueryEngine", "query"), ("ClefQueryEngine", "aquery"), ("ClefChatEngine", "astream_chat")],
)
async def test_langsmith_gets_one_trace_with_the_draft(langsmith, name, method):
    llm, gate = ScriptedLLM(BAD, GOOD), make_gate()
    if name == "ClefQueryEngine":
        engine = ClefQueryEngine(plain(llm), gate=gate)
    else:
        engine = ClefChatEngine(context(llm, FixedRetriever(FACT)), gate=gate)
    with langsmith.tracing():
        await ask(engine, method)
    root = langsmith.run(name)
    children = langsmith.children(root)
    assert [child["name"] for child in children] == STAGES
    assert children[3]["inputs"]["draft"] == BAD
    assert (root["inputs"], root["outputs"]["answer"]) == ({"question": QUESTION}, GOOD)
    assert {item["key"] for item in langsmith.feedback} == {"clef_released", "clef_score", "clef_passed"}


async def test_langsmith_hears_agents_and_evaluators(langsmith):
    def search(input: str) -> str:
        return FACT

    llm = ScriptedLLM(call("search", input=QUESTION), BAD, GOOD)
    with langsmith.tracing():
        await ClefFunctionAgent(gate=make_gate(), llm=llm, tools=[search]).run(user_msg=QUESTION)
        ClefEvaluator(gate=make_gate()).evaluate(QUESTION, BAD, [FACT])
    (answer,) = [run for run in langsmith.runs if run["name"] == "ClefFunctionAgent" and run.get("outputs")]
    assert [child["name"] for child in langsmith.children(answer)] == STAGES
    assert langsmith.run("ClefEvaluator")["extra"]["metadata"]["clef_passed"] is False


def test_langsmith_hears_nothing_unless_it_is_switched_on(langsmith):
    import langsmith as sdk

    with sdk.tracing_context(enabled=False, client=langsmith.client):
        ClefQueryEngine(plain(ScriptedLLM(GOOD)), gate=make_gate()).query(QUESTION)
    assert langsmith.runs == []
