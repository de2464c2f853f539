"""Shapes, config and streaming of `ClefJudgeRunnable`."""

import asyncio
import json
import threading
import uuid
from dataclasses import dataclass
from datetime import date

import pytest
from langchain_core.callbacks import UsageMetadataCallbackHandler, get_usage_metadata_callback
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.output_parsers import JsonOutputParser, PydanticOutputParser, StrOutputParser
from langchain_core.runnables import ConfigurableField, RouterRunnable, RunnableLambda, RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

import langchain_clef
from clef_judge import ClefJudge, JudgeError
from clef_judge.testing import FakeJudge, SystemOneServer
from langchain_clef import ClefJudgeRunnable
from tests.langchain import kit
from tests.langchain.kit import BAD, FACT, GOOD, NOTICE, QUESTION, SECRET


def test_the_public_names():
    names = [
        "ClefDecisionModel",
        "ClefJudgeMiddleware",
        "ClefJudgeRunnable",
        "ClefRunEvaluator",
        "DecisionModelJudge",
    ]
    assert [getattr(langchain_clef, name).__name__ for name in langchain_clef.__all__] == names


@pytest.mark.parametrize(
    ("build", "value"),
    [
        (kit.text_chain, QUESTION),
        (kit.retrieval_chain, {"input": QUESTION}),
        (kit.retrieval_qa, QUESTION),
        (lambda llm: kit.retrieval_qa(llm, return_source_documents=True), {"query": QUESTION}),
    ],
)
async def test_a_passing_answer_is_exactly_the_chains_output(build, value):
    chain, gate = build(kit.model(f" {GOOD}\n")), kit.gate()
    wrapped, expected = ClefJudgeRunnable(chain, gate=gate), chain.invoke(value)
    for output in (wrapped.invoke(value), await wrapped.ainvoke(value), *wrapped.stream(value)):
        assert output == expected
        assert isinstance(output, type(expected))
    assert [(case.pack.question, len(case.pack.passages)) for case in gate.judge.cases] == [(QUESTION, 1)] * 3


def test_a_chain_is_judged_over_a_real_socket():
    with SystemOneServer(reject=SECRET) as server:
        chain = ClefJudgeRunnable(
            kit.text_chain(kit.model(BAD, GOOD)), gate=kit.gate(ClefJudge(url=server.url))
        )
        assert chain.invoke(QUESTION) == GOOD
    assert [FACT in request.json()["state"] for request in server.requests] == [True, True]


def test_a_message_keeps_its_id_usage_and_metadata():
    metadata = {"model_name": "m-1", "token_usage": {"total_tokens": 15}, "headers": {"x-request-id": "r1"}}
    reply = AIMessage(GOOD, id="msg-1", name="guide", usage_metadata=kit.USAGE, response_metadata=metadata)
    message = ClefJudgeRunnable(kit.message_chain(kit.model(reply)), gate=kit.gate()).invoke(QUESTION)
    outcome = json.loads(json.dumps(message.response_metadata.pop("clef")))
    assert message == reply
    assert (outcome["status"], outcome["citations"][0]["id"]) == ("released", "orme")


def test_a_repaired_message_counts_both_drafts():
    message = ClefJudgeRunnable(kit.message_chain(kit.model(BAD, GOOD)), gate=kit.gate()).invoke(QUESTION)
    assert (message.content, message.usage_metadata["total_tokens"]) == (GOOD, 30)


@pytest.mark.parametrize(("content", "annotate"), [([{"type": "text", "text": GOOD}], False), (GOOD, True)])
def test_citations_are_standard_annotations(content, annotate):
    source = kit.retriever(Document(FACT, metadata={"source": "https://example.org/orme", "title": "Orme"}))
    llm = kit.model(AIMessage(content, response_metadata={"model_provider": "anthropic"}))
    message = ClefJudgeRunnable(kit.message_chain(llm, source), gate=kit.gate(), annotate=annotate).invoke(
        QUESTION
    )
    ((citation,),) = [block["annotations"] for block in message.content_blocks]
    assert message.text[citation["start_index"] : citation["end_index"]] == GOOD
    expected = {"type": "citation", "url": "https://example.org/orme", "title": "Orme", "cited_text": FACT}
    assert expected.items() <= citation.items()


def with_documents(llm, source=None):
    return RunnablePassthrough.assign(docs=(lambda x: x["question"]) | (source or kit.Retriever())).assign(
        context=lambda x: kit.join(x["docs"])
    ) | RunnablePassthrough.assign(answer=kit.prompt() | llm | StrOutputParser())


def test_side_keys_survive_only_if_no_model_wrote_them():
    chain = with_documents(kit.model(BAD)) | RunnablePassthrough.assign(
        ids=lambda x: [document.id for document in x["docs"]],
        said_yes=lambda x: "opened" in x["answer"],
        encoded=lambda x: x["answer"].encode().hex(),
        copy=lambda x: x["answer"],
        words=lambda x: x["answer"].split()[2:4],
        keyed=lambda x: {x["answer"]: 0.5},
        quoted=lambda x: [Document(FACT, metadata={"backs": x["answer"][3:]})],
        thing=lambda x: ValueError(x["answer"]),
        followup=kit.prompt() | kit.model("Did you know that it fell down?") | StrOutputParser(),
        footer=lambda _: "Ask us anything.",
    )
    gate = kit.gate(repair="off")
    assert ClefJudgeRunnable(chain, gate=gate, keep=["footer", "copy"]).invoke({"question": QUESTION}) == {
        "question": QUESTION,
        "docs": [Document(FACT, id="orme")],
        "context": FACT,
        "answer": NOTICE,
        "ids": ["orme"],
        "said_yes": None,
        "encoded": "",
        "copy": NOTICE,
        "words": [],
        "keyed": {},
        "quoted": [Document(FACT, metadata={"backs": ""})],
        "thing": None,
        "followup": "",
        "footer": "Ask us anything.",
    }


@pytest.mark.parametrize(("draft", "later"), [(GOOD, (42, "v2.7")), (BAD, (None, ""))])
def test_values_from_before_the_writer_always_survive_and_later_ones_go_with_the_draft(draft, later):
    chain = (
        RunnablePassthrough.assign(limit=lambda _: 8, notice=lambda _: "Guides can be wrong.")
        | with_documents(kit.model(draft))
        | RunnablePassthrough.assign(count=lambda x: len(x["docs"]) + 41, version=lambda _: "v2.7")
    )
    output = ClefJudgeRunnable(chain, gate=kit.gate()).invoke({"question": QUESTION})
    assert (output["limit"], output["notice"]) == (8, "Guides can be wrong.")
    assert (output["count"], output["version"]) == later


def test_an_earlier_models_draft_is_blanked_even_when_the_answer_passes():
    chain = with_documents(kit.model(BAD)) | RunnablePassthrough.assign(
        first=lambda x: x["answer"],
        answer=(lambda x: f"Improve this: {x['answer']}") | kit.model(GOOD) | StrOutputParser(),
    )
    output = ClefJudgeRunnable(chain, gate=kit.gate()).invoke({"question": QUESTION})
    assert (output["answer"], output["first"], output["context"]) == (GOOD, "", FACT)


def test_real_answers_come_through_byte_for_byte_on_their_own_evidence(report_rows):
    rows = [row for row in report_rows if row["grounded"]][:100]
    released = 0
    for row in rows:
        gate = kit.gate(FakeJudge())
        chain = kit.retrieval_chain(kit.model(row["answer"]), kit.retriever(*row["evidence"]))
        output = ClefJudgeRunnable(chain, gate=gate).invoke({"input": row["question"]})
        if output["answer"] != NOTICE:
            released += 1
            assert (output["answer"], kit.evidence_of(gate)) == (row["answer"], row["evidence"])
    assert released >= 98


@pytest.mark.parametrize("drafts", [(BAD,), (BAD, GOOD)])
async def test_a_draft_that_a_step_writes_into_the_documents_stays_behind(drafts):
    def highlight(state):
        for document in state["docs"]:
            document.metadata["backs"].append(state["answer"])
            document.page_content += state["answer"]
        return state

    found, gate = Document(FACT, metadata={"backs": []}), kit.gate()
    chain = with_documents(kit.model(*drafts), kit.retriever(found.model_copy(deep=True))) | highlight
    events = [e async for e in ClefJudgeRunnable(chain, gate=gate).astream_events({"question": QUESTION})]
    assert (events[-1]["data"]["output"]["docs"], kit.evidence_of(gate)) == ([found], [FACT])
    assert SECRET not in kit.dump(events)


def test_a_draft_that_a_step_appends_to_its_input_reaches_no_graph_state():
    rag = kit.message_chain(kit.model(BAD))

    def answer(state):
        state["messages"].append(rag.invoke(state["messages"][-1].text))
        return state

    node = ClefJudgeRunnable(answer, gate=kit.gate(repair="off"))
    graph = StateGraph(MessagesState).add_node("rag", node).add_edge(START, "rag").compile()
    assert [m.text for m in graph.invoke({"messages": [QUESTION]})["messages"]] == [QUESTION, NOTICE]


@pytest.mark.parametrize("draft", [GOOD, BAD])
def test_dates_ids_and_snippets_from_the_input_and_the_documents_survive(draft):
    value = {"question": QUESTION, "user": uuid.uuid4(), "today": date(2030, 1, 2)}
    source = kit.retriever(Document(FACT, metadata={"updated": date(2029, 5, 6)}))
    chain = with_documents(kit.model(draft), source) | RunnablePassthrough.assign(
        sources=lambda x: [(d.metadata["updated"], d.page_content[:15] + "...") for d in x["docs"]]
    )
    output = ClefJudgeRunnable(chain, gate=kit.gate()).invoke(value)
    assert (value | {"sources": [(date(2029, 5, 6), "The Orme bridge...")]}).items() <= output.items()


@dataclass(frozen=True)
class Result:
    answer: str
    question: str


@pytest.mark.parametrize(("drafts", "served"), [((GOOD,), GOOD), ((BAD, GOOD), GOOD), ((BAD,), NOTICE)])
@pytest.mark.parametrize(
    "shape",
    [
        lambda text: {"reply": text, "question": QUESTION},
        lambda text: {"text": QUESTION, "reply": text},
        lambda text: (text, QUESTION),
        lambda text: Result(text, QUESTION),
    ],
)
def test_an_answer_in_a_shape_of_the_applications_own(shape, drafts, served):
    chain = kit.text_chain(kit.model(*drafts)) | shape
    assert ClefJudgeRunnable(chain, gate=kit.gate()).invoke(QUESTION) == shape(served)


def test_a_chain_behind_a_router_is_repaired():
    router = RouterRunnable({"history": kit.text_chain(kit.model(BAD, GOOD))})
    assert ClefJudgeRunnable(router, gate=kit.gate()).invoke({"key": "history", "input": QUESTION}) == GOOD


def test_a_rephrased_question_is_not_taken_for_the_answer():
    chain = RunnablePassthrough.assign(
        standalone=(lambda x: x["question"]) | kit.model("When was it opened?") | StrOutputParser()
    ).assign(
        reply=(lambda x: x["standalone"]) | kit.text_chain(kit.model(GOOD)) | (lambda text: text.upper())
    )
    result = ClefJudgeRunnable(chain, gate=kit.gate(), include_outcome=True).invoke({"question": QUESTION})
    assert result["outcome"].reason == "invalid_input"


class Reply(BaseModel):
    answer: str
    year: int | None
    sure: bool | None
    why: str


@pytest.mark.parametrize("parser", [JsonOutputParser(), PydanticOutputParser(pydantic_object=Reply)])
def test_unjudged_fields_of_a_structured_output_are_blanked(parser):
    written = json.dumps({"answer": GOOD, "year": 1899, "sure": True, "why": "I read it somewhere."})
    output = ClefJudgeRunnable(kit.message_chain(kit.model(written)) | parser, gate=kit.gate()).invoke(
        QUESTION
    )
    assert isinstance(output, Reply) == isinstance(parser, PydanticOutputParser)
    assert dict(output) == {"answer": GOOD, "year": None, "sure": None, "why": ""}


def test_structured_output_with_its_raw_message():
    replies = [kit.calls("Reply", answer=text, year=None, sure=None, why="") for text in (BAD, GOOD)]
    chain = kit.message_chain(kit.model(*replies).with_structured_output(Reply, include_raw=True))
    output = ClefJudgeRunnable(chain, gate=kit.gate()).invoke(QUESTION)
    assert output["parsed"].answer == GOOD
    assert SECRET not in kit.dump(output)


def test_a_rejected_word_from_the_evidence_is_not_kept_as_a_side_key():
    chain = with_documents(kit.model("Orme.")) | RunnablePassthrough.assign(bare=lambda x: x["answer"][:-1])
    gate = kit.gate(FakeJudge(reject="Orme"), repair="off")
    assert ClefJudgeRunnable(chain, gate=gate).invoke({"question": QUESTION})["bare"] == ""


@pytest.mark.parametrize("output", [lambda text: {"a": text, "b": text}, lambda text: [text], len])
def test_an_output_that_is_not_understood_is_an_error(output, caplog):
    chain = kit.text_chain(kit.model(BAD)) | RunnableLambda(lambda text: output(text))
    result = ClefJudgeRunnable(chain, gate=kit.gate(), include_outcome=True).invoke(QUESTION)
    assert (result["outcome"].status, result["outcome"].reason) == ("error", "invalid_input")
    assert SECRET not in kit.dump(result) + caplog.text
    assert "answer=" in caplog.text


def by_question(messages):
    return BAD if "close" in messages[1].text else GOOD


async def test_one_policy_for_every_way_of_calling():
    chain = ClefJudgeRunnable(kit.text_chain(kit.model(by_question)), gate=kit.gate())
    questions = ["When did it close?", QUESTION] * 4
    assert chain.batch(questions) == await chain.abatch(questions) == [NOTICE, GOOD] * 4
    bad = questions[0]
    assert [chain.invoke(bad), await chain.ainvoke(bad), *chain.stream(bad)] == [NOTICE] * 3


def test_an_outage_is_returned_so_that_no_fallback_serves_an_ungated_answer():
    chain, judge = kit.text_chain(kit.model(BAD)), FakeJudge(script=JudgeError("Down."))
    assert "technical problem" in ClefJudgeRunnable(chain, gate=kit.gate(judge)).with_fallbacks(
        [chain]
    ).invoke(QUESTION)
    with pytest.raises(JudgeError, match="Down"):
        ClefJudgeRunnable(chain, gate=kit.gate(judge, on_error="raise")).invoke(QUESTION)


def test_shadow_withholds_a_passing_answer(tmp_path):
    gate = kit.gate(release="shadow", store=f"sqlite:///{tmp_path}/runs.db")
    assert "1932 [1]" not in kit.dump(
        ClefJudgeRunnable(kit.message_chain(kit.model(GOOD)), gate=gate).invoke(QUESTION)
    )


async def test_concurrent_calls_keep_their_own_config_and_nest_under_their_own_run():
    llm = kit.model("It opened in 1932").configurable_fields(suffix=ConfigurableField(id="suffix"))
    inner = kit.text_chain(llm)
    chain = ClefJudgeRunnable(inner, gate=kit.gate(), tracers=[kit.Recorder])
    assert chain.config_specs == inner.config_specs

    async def call(suffix):
        tracer = kit.Recorder()
        config = {"callbacks": [tracer], "tags": [suffix], "configurable": {"suffix": suffix}}
        assert await chain.ainvoke(QUESTION, config) == "It opened in 1932" + suffix
        parents = {kwargs["run_id"]: kwargs["parent_run_id"] for _, kwargs in tracer.named("on_chain_start")}
        ((_, writer),) = tracer.named("on_chat_model_start")
        assert suffix in writer["tags"]
        assert parents[parents[writer["parent_run_id"]]] is None

    await asyncio.gather(call("."), call("!"))


def test_schemas_pass_through():
    inner = kit.retrieval_qa(kit.model(GOOD))
    chain = ClefJudgeRunnable(inner, gate=kit.gate())
    assert chain.get_input_jsonschema() == inner.get_input_jsonschema()
    assert chain.get_output_jsonschema() == inner.get_output_jsonschema()


async def test_the_answer_streams_once_after_progress_and_sources():
    inner = kit.text_chain(kit.model(BAD, GOOD).with_config(tags=["final"]))
    events = [event async for event in ClefJudgeRunnable(inner, gate=kit.gate()).astream_events(QUESTION)]

    def of(kind):
        return [event for event in events if event["event"] == kind]

    *progress, outcome = [event["data"] for event in of("on_custom_event")]
    assert [data["stage"] for data in progress] == ["drafting", "judging", "repairing", "judging"]
    assert outcome["status"] == "released"
    assert [event["data"]["output"] for event in of("on_retriever_end")] == [[Document(FACT, id="orme")]]
    assert [(e["data"]["chunk"].content, "final" in e["tags"]) for e in of("on_chat_model_stream")] == [
        (GOOD, True)
    ]
    assert [event["data"]["chunk"] for event in of("on_chain_stream")] == [GOOD]


def test_a_graph_streams_the_answer_once_and_its_siblings_as_before():
    chain = ClefJudgeRunnable(kit.message_chain(kit.model(BAD, GOOD)), gate=kit.gate())
    graph = StateGraph(MessagesState).add_edge(START, "rag").add_edge(START, "joke")
    graph.add_node("rag", lambda state: {"messages": [chain.invoke(state["messages"][-1].text)]})
    graph.add_node("joke", lambda state: {"messages": [kit.model("Ha ha ha").invoke("Joke?")]})
    parts = list(graph.compile().stream({"messages": [QUESTION]}, stream_mode=["messages", "custom"]))
    chunks = [(part[1]["langgraph_node"], part[0]) for mode, part in parts if mode == "messages"]
    assert [(type(c), c.content) for node, c in chunks if node == "rag"] == [(AIMessageChunk, GOOD)]
    assert [c.content for node, c in chunks if node == "joke" and c.content] == ["Ha ", "ha ", "ha"]
    assert ("custom", {"clef_progress": {"stage": "repairing"}}) in parts


def test_tokens_are_counted_once():
    chain = ClefJudgeRunnable(kit.message_chain(kit.model(BAD, GOOD)), gate=kit.gate())
    passed = UsageMetadataCallbackHandler()
    with get_usage_metadata_callback() as ambient:
        chain.invoke(QUESTION, {"callbacks": [passed, kit.Recorder()]})
    assert [counter.usage_metadata["scripted-1"]["total_tokens"] for counter in (passed, ambient)] == [30, 30]


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_history_outside_the_gate_saves_what_was_served():
    saved, gate = InMemoryChatMessageHistory(), kit.gate()
    chain = RunnableWithMessageHistory(
        ClefJudgeRunnable(kit.retrieval_chain(kit.model(GOOD, BAD)), gate=gate),
        lambda: saved,
        input_messages_key="input",
        history_messages_key="chat_history",
        output_messages_key="answer",
    )
    for question in (QUESTION, "Are you sure?"):
        chain.invoke({"input": question}, {"configurable": {}})
    assert [message.text for message in saved.messages] == [QUESTION, GOOD, "Are you sure?", NOTICE]
    assert gate.judge.cases[-1].pack.history == (("user", QUESTION), ("assistant", GOOD))


async def test_cancellation_propagates():
    started = threading.Event()
    chain = ClefJudgeRunnable(
        kit.text_chain(kit.model(lambda _: started.set() or GOOD)), gate=kit.gate(FakeJudge(latency=60))
    )
    task = asyncio.create_task(chain.ainvoke(QUESTION))
    await asyncio.to_thread(started.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.parametrize("build", [kit.text_chain, kit.message_chain])
async def test_observe_streams_as_before_and_judges_afterwards(build, tmp_path):
    inner, gate = build(kit.model(AIMessage(BAD, id="msg-1"))), kit.observing(tmp_path)
    chain = ClefJudgeRunnable(inner, gate=gate)
    chunks = list(inner.stream(QUESTION))
    assert len(chunks) > 3
    assert list(chain.stream(QUESTION)) == [chunk async for chunk in chain.astream(QUESTION)] == chunks
    assert chain.invoke(QUESTION) == await chain.ainvoke(QUESTION) == inner.invoke(QUESTION)
    events = [event async for event in chain.astream_events(QUESTION)]
    assert "".join(e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream") == BAD
    assert not [event for event in events if event["event"] == "on_custom_event"]
    gate.flush()
    assert [(case.draft, case.pack.passages[0].text) for case in gate.judge.cases] == [(BAD, FACT)] * 5


def test_observe_judges_a_streamed_dict(tmp_path):
    gate = kit.observing(tmp_path)
    chain = ClefJudgeRunnable(kit.retrieval_chain(kit.model(BAD)), gate=gate, include_outcome=True)
    *chunks, last = chain.stream({"input": QUESTION})
    assert "".join(chunk["output"].get("answer", "") for chunk in chunks) == last["outcome"].answer == BAD
    gate.flush()
    assert kit.evidence_of(gate) == [FACT]


def test_observe_serves_what_it_cannot_read(tmp_path):
    gate = kit.observing(tmp_path, on_error="raise")
    chain = ClefJudgeRunnable(kit.text_chain(kit.model(BAD)), gate=gate, evidence=lambda *_: 1 / 0)
    assert chain.invoke(QUESTION) == BAD
    assert ClefJudgeRunnable(RunnableLambda(len), gate=gate).invoke(QUESTION) == len(QUESTION)
