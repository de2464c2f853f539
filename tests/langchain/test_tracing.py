"""Operators see everything, and LangSmith can evaluate with the gate."""

import json
import uuid
from datetime import UTC, datetime

import langsmith
import pytest
from langchain.agents import create_agent
from langchain_core.tracers import LangChainTracer
from langsmith.schemas import Example

from clef_judge import Gate, JudgeError
from clef_judge.testing import FakeJudge
from langchain_clef import ClefJudgeMiddleware, ClefJudgeRunnable, ClefRunEvaluator
from tests.langchain import kit
from tests.langchain.kit import BAD, FACT, GOOD, QUESTION, SECRET
from tests.langsmith_server import LangSmithServer

STAGES = ["draft", "freeze", "structure", "judge", "repair", "structure", "judge", "release"]


@pytest.fixture
def server():
    with LangSmithServer() as server:
        yield server


def models_under(server, run):
    return [
        r for r in server.runs if r["run_type"] == "llm" and r["dotted_order"].startswith(run["dotted_order"])
    ]


def assert_one_trace_of_a_repair(server, root):
    assert len({run["trace_id"] for run in server.runs}) == 1
    assert all(run.get("end_time") for run in server.runs)
    stages = server.children(root)
    assert [run["name"] for run in stages] == STAGES
    (draft,), (rewrite,) = models_under(server, stages[0]), models_under(server, stages[4])
    assert (SECRET in json.dumps(draft["outputs"]), GOOD in json.dumps(rewrite["outputs"])) == (True, True)
    assert len(models_under(server, root)) == 2
    assert root["extra"]["metadata"]["clef_status"] == "released"
    assert {item["run_id"] for item in server.feedback} == {root["id"]}


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream_events", "tracer"])
async def test_a_chain_is_one_trace_with_the_draft_in_it(server, way):
    chain = ClefJudgeRunnable(kit.retrieval_chain(kit.model(BAD, GOOD)), gate=kit.gate())
    value = {"input": QUESTION}
    if way == "tracer":
        chain.invoke(value, {"callbacks": [LangChainTracer(client=server.client, project_name="tests")]})
    else:
        with server.tracing():
            result = getattr(chain, way)(value)
            if way == "ainvoke":
                await result
            elif way != "invoke":
                assert list(result) if way == "stream" else [event async for event in result]
    assert_one_trace_of_a_repair(server, server.run("ClefJudgeRunnable"))


@pytest.mark.parametrize("use_async", [False, True])
async def test_an_agents_answer_is_traced_with_its_draft(server, use_async):
    agent = create_agent(
        kit.model(kit.calls(), BAD, GOOD), [kit.search], middleware=[ClefJudgeMiddleware(gate=kit.gate())]
    )
    with server.tracing():
        await agent.ainvoke({"messages": [QUESTION]}) if use_async else agent.invoke({"messages": [QUESTION]})
    assert_one_trace_of_a_repair(
        server, [run for run in server.runs if "ClefJudgeMiddleware" in run["name"]][-1]
    )


def test_a_named_tracer_knows_every_parent_while_langsmith_is_on(server):
    tracer = kit.Recorder()
    chain = ClefJudgeRunnable(kit.text_chain(kit.model(BAD, GOOD)), gate=kit.gate(), tracers=[tracer])
    with server.tracing():
        chain.invoke(QUESTION, {"callbacks": [tracer]})
    starts = [kwargs for name, _, kwargs in tracer.events if name.endswith("_start")]
    assert {start["parent_run_id"] for start in starts} - {start["run_id"] for start in starts} == {None}
    assert len(models_under(server, server.run("ClefJudgeRunnable"))) == 2


def test_opentelemetry_sees_each_draft_once():
    instrumentation = pytest.importorskip("openinference.instrumentation.langchain")
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor, caller = instrumentation.LangChainInstrumentor(), kit.Recorder()
    instrumentor.instrument(tracer_provider=provider)
    try:
        chain = ClefJudgeRunnable(kit.text_chain(kit.model(BAD, GOOD)), gate=kit.gate())
        chain.invoke(QUESTION, {"callbacks": [caller]})
    finally:
        instrumentor.uninstrument()
    spans = exporter.get_finished_spans()
    written = [span.attributes.get("llm.output_messages.0.message.content") for span in spans]
    assert [text for text in written if text] == [BAD, GOOD]
    assert len({span.context.trace_id for span in spans}) == 1
    assert SECRET not in kit.dump(caller.events)


def examples(*inputs):
    dataset, now = uuid.uuid4(), datetime.now(UTC)
    return [Example(id=uuid.uuid4(), dataset_id=dataset, created_at=now, inputs=value) for value in inputs]


def scores(rows):
    return [{result.key: result.score for result in row["evaluation_results"]["results"]} for row in rows]


@pytest.mark.filterwarnings("ignore:.*beta")
@pytest.mark.parametrize("use_async", [False, True])
async def test_the_evaluator_scores_a_dataset_and_an_outage_gets_no_score(server, use_async):
    chain = kit.retrieval_chain(kit.model(lambda messages: BAD if "close" in messages[1].text else GOOD))
    judge = FakeJudge(
        reject=SECRET, script=lambda case: JudgeError("Down.") if "Who" in case.pack.question else {}
    )
    options = {
        "data": examples({"input": QUESTION}, {"input": "When did it close?"}, {"input": "Who built it?"}),
        "evaluators": [ClefRunEvaluator(gate=Gate(judge))],
        "client": server.client,
        "upload_results": False,
    }
    if use_async:
        rows = [row async for row in await langsmith.aevaluate(chain, **options)]
    else:
        rows = list(langsmith.evaluate(chain, **options))
    rows.sort(key=lambda row: [example.id for example in options["data"]].index(row["example"].id))
    assert scores(rows) == [
        {"clef_passed": True, "clef_score": 0.99},
        {"clef_passed": False, "clef_score": pytest.approx(0.01)},
        {"clef_passed": None, "clef_score": None},
    ]
    assert "contradicted" in rows[1]["evaluation_results"]["results"][0].comment


@pytest.mark.filterwarnings("ignore:.*beta")
@pytest.mark.parametrize(
    ("outputs", "passed"),
    [
        ({"answer": GOOD, "context": [{"page_content": FACT, "metadata": {}}]}, True),
        (
            {
                "messages": [
                    {"type": "tool", "content": FACT, "tool_call_id": "1"},
                    {"type": "ai", "content": GOOD},
                ]
            },
            True,
        ),
        ({"answer": GOOD, "context": []}, False),
        ({"answer": GOOD}, None),
    ],
)
def test_the_evaluator_reads_outputs_as_langsmith_stores_them(server, outputs, passed):
    rows = langsmith.evaluate(
        lambda inputs: outputs,
        data=examples({"question": QUESTION}),
        evaluators=[ClefRunEvaluator(gate=Gate(FakeJudge()))],
        client=server.client,
        upload_results=False,
    )
    assert scores(rows)[0]["clef_passed"] is passed
