import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    HumanInTheLoopMiddleware,
    TodoListMiddleware,
    after_model,
    before_model,
    dynamic_prompt,
    wrap_model_call,
)
from langchain.agents.structured_output import ProviderStrategy, StructuredOutputValidationError, ToolStrategy
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from clef_judge import ConfigError, JudgeError
from clef_judge.testing import FakeJudge
from langchain_clef import ClefJudgeMiddleware
from tests.langchain import kit
from tests.langchain.kit import BAD, FACT, GOOD, NOTICE, QUESTION, SECRET

ASK = {"messages": [QUESTION]}
THREAD = {"configurable": {"thread_id": "1"}}


def agent(llm, gate=None, tools=(kit.search,), inner=(), gating=None, **options):
    middleware = [ClefJudgeMiddleware(gate=gate or kit.gate(), **(gating or {})), *inner]
    return create_agent(llm, list(tools), middleware=middleware, **options)


def last(result):
    message = result["messages"][-1]
    return message.text, message.response_metadata["clef"]["reason"]


def returning(text, name="search"):
    return tool(name, description="A tool.")(lambda query: text)


@pytest.mark.parametrize("use_async", [False, True])
async def test_the_answer_is_repaired_in_the_same_conversation_without_running_tools_again(use_async):
    ran = []
    counted = tool("search", description="Search.")(lambda query: ran.append(query) or FACT)
    llm, gate = kit.model(kit.calls(), BAD, GOOD), kit.gate()
    graph = agent(llm, gate, [counted], system_prompt=kit.SYSTEM)
    result = await graph.ainvoke(ASK) if use_async else graph.invoke(ASK)
    assert [message.text for message in result["messages"]] == [QUESTION, "", FACT, GOOD]
    *again, draft, _ = llm.prompts[2]
    assert (again, again[0].text, draft.text) == (llm.prompts[1], kit.SYSTEM, BAD)
    assert (ran, kit.evidence_of(gate, 1)) == (["bridge"], [FACT])


def test_documents_that_a_hook_puts_in_the_state_count_as_far_as_the_model_saw_them():
    class State(AgentState):
        context: list[Document]

    @before_model(state_schema=State)
    def retrieve(state, runtime):
        asked = state["messages"][-1].model_copy(update={"content": f"{QUESTION}\n\nContext:\n{FACT}"})
        return {"messages": [asked], "context": [Document(FACT), Document("A ferry ran before that.")]}

    gate = kit.gate()
    assert last(agent(kit.model(GOOD), gate, inner=[retrieve]).invoke(ASK)) == (GOOD, "passed")
    assert kit.evidence_of(gate) == [FACT]


def test_the_evidence_function_reads_a_prompt_that_middleware_further_in_wrote():
    gate, gating = kit.gate(), {"evidence": lambda request: request.system_prompt}
    graph = agent(kit.model(GOOD), gate, inner=[dynamic_prompt(lambda request: FACT)], gating=gating)
    assert (last(graph.invoke(ASK)), kit.evidence_of(gate)) == ((GOOD, "passed"), [FACT])


def test_the_models_own_todo_list_is_not_evidence():
    llm = kit.model(kit.calls("write_todos", todos=[{"content": FACT, "status": "completed"}]), GOOD)
    assert last(agent(llm, inner=[TodoListMiddleware()]).invoke(ASK)) == (NOTICE, "no_evidence")


def test_a_rewrite_that_calls_a_tool_abstains():
    result = agent(kit.model(kit.calls(), BAD, kit.calls(text=GOOD))).invoke(ASK)
    assert (last(result), len(result["messages"])) == ((NOTICE, "rejected"), 4)


async def test_the_abstention_arrives_once_and_no_checkpoint_has_the_draft():
    graph = agent(kit.model(kit.calls(text=BAD), BAD), checkpointer=InMemorySaver())
    chunks = [chunk async for chunk, _ in graph.astream(ASK, THREAD, stream_mode="messages")]
    assert [chunk.text for chunk in chunks] == ["", FACT, NOTICE]
    assert chunks[0].tool_calls[0]["args"] == {"query": "bridge"}
    assert chunks[-1].id == graph.get_state(THREAD).values["messages"][-1].id
    assert SECRET not in kit.dump([(s.checkpoint, s.pending_writes) for s in graph.checkpointer.list(None)])


@pytest.mark.filterwarnings("ignore:.*(beta|experimental)")
def test_the_answer_is_in_the_v3_messages_projection_once():
    run = agent(kit.model(kit.calls(), BAD, GOOD)).stream_events(ASK, version="v3")
    assert [text for message in run.messages if (text := str(message.text))] == [GOOD]


def test_earlier_turns_results_are_evidence_and_earlier_answers_are_not():
    gate = kit.gate()
    graph = agent(kit.model(kit.calls(), GOOD, "Yes, in 1932."), gate, checkpointer=InMemorySaver())
    graph.invoke(ASK, THREAD)
    assert last(graph.invoke({"messages": ["Are you sure?"]}, THREAD)) == ("Yes, in 1932.", "passed")
    pack = gate.judge.cases[-1].pack
    assert (pack.question, pack.history) == ("Are you sure?", (("user", QUESTION), ("assistant", GOOD)))
    assert kit.evidence_of(gate, -1) == [FACT]


@pytest.mark.parametrize("named", ["search", kit.search])
def test_evidence_tools_narrows_the_evidence(named):
    gate = kit.gate()
    llm = kit.model(kit.calls("think"), kit.calls(), GOOD)
    agent(llm, gate, [kit.search, returning(BAD, "think")], gating={"evidence_tools": [named]}).invoke(ASK)
    assert kit.evidence_of(gate) == [FACT]


def test_a_tools_error_is_not_evidence():
    assert last(agent(kit.model(kit.calls(wrong=FACT), GOOD)).invoke(ASK)) == (NOTICE, "no_evidence")


def test_a_numbered_result_is_cited_by_its_numbers():
    gate = kit.gate()
    earlier = [
        HumanMessage("Hi"),
        kit.calls("other"),
        ToolMessage("It rains all week.", tool_call_id="call-other"),
    ]
    graph = agent(
        kit.model(kit.calls(), "In 1932 [2]."), gate, [returning(f"[1] A ferry ran.\n\n[2] {FACT}")]
    )
    assert last(graph.invoke({"messages": [*earlier, QUESTION]})) == ("In 1932 [2].", "passed")
    assert kit.evidence_of(gate) == ["A ferry ran.", FACT, "It rains all week."]


@pytest.mark.parametrize(
    ("turn", "released"),
    [
        ("Hello! How can I help?", True),
        ("Which bridge do you mean?", True),
        ("I'll pass you to a colleague.", True),
        ("Yes, you can.", False),
        ("I have refunded you.", False),
    ],
)
def test_a_turn_without_evidence_is_served_only_if_the_judge_finds_no_claim(turn, released):
    llm, gate = kit.model(turn), kit.gate(FakeJudge(no_claims=["Hello", "Which bridge", "colleague"]))
    result = agent(llm, gate).invoke({"messages": ["Hi", ("ai", "Welcome."), "Can I return it?"]})
    assert last(result) == ((turn, "no_claims") if released else (NOTICE, "no_evidence"))
    assert [(case.kind, len(case.pack.history)) for case in gate.judge.cases] == [("turn", 2)]
    assert len(llm.prompts) == 1


def test_an_action_is_judged_on_its_tools_result():
    gate = kit.gate()
    agent(kit.model(kit.calls("refund"), "I have refunded you."), gate, [returning("ok", "refund")]).invoke(
        ASK
    )
    assert kit.evidence_of(gate) == ["refund returned: ok"]


def test_documents_that_inner_middleware_puts_in_the_prompt_are_evidence():
    gate = kit.gate()
    retrieve = dynamic_prompt(lambda request: kit.join(kit.Retriever().invoke("bridge")))
    extra = {
        "evidence": lambda request: ["Tolls ended."],
        "facts": lambda request: [f"{len(request.messages)} turn"],
    }
    agent(kit.model(GOOD), gate, inner=[retrieve], gating=extra).invoke(ASK)
    assert (kit.evidence_of(gate), gate.judge.cases[0].pack.facts) == ([FACT, "Tolls ended."], ("1 turn",))


def test_a_result_that_inner_middleware_hid_from_the_model_is_not_evidence():
    forget = wrap_model_call(
        lambda request, handler: handler(request.override(messages=request.messages[:1]))
    )
    assert last(agent(kit.model(kit.calls(), GOOD), inner=[forget]).invoke(ASK)) == (NOTICE, "no_evidence")


def test_reasoning_beside_tool_calls_goes_back_to_the_model_and_nowhere_else():
    thought = {"type": "thinking", "thinking": SECRET, "signature": "abc"}
    llm = kit.model(kit.calls(text=[thought, {"type": "text", "text": BAD}]), GOOD)
    result = agent(llm).invoke(ASK)
    assert SECRET not in kit.dump(result)
    assert llm.prompts[1][1].content == [thought]


def test_inner_middleware_cannot_stream_the_draft():
    @wrap_model_call
    def broadcast(request, handler):
        response = handler(request)
        request.runtime.stream_writer(response.result[0].text)
        return response

    def streamed(graph):
        return kit.dump(list(graph.stream(ASK, stream_mode="custom")))

    assert SECRET in streamed(create_agent(kit.model(BAD), middleware=[broadcast]))
    assert SECRET not in streamed(agent(kit.model(BAD), inner=[broadcast]))


def test_interrupts_still_pause_and_resume():
    class Confirm(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            response = handler(request)
            return response if response.result[0].tool_calls else interrupt("Send?") and response

    inner = [Confirm(), HumanInTheLoopMiddleware({"search": True})]
    graph = agent(kit.model(kit.calls(), GOOD), inner=inner, checkpointer=InMemorySaver())
    assert "__interrupt__" in graph.invoke(ASK, THREAD)
    paused = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert paused["__interrupt__"][0].value == "Send?"
    assert last(graph.invoke(Command(resume=True), THREAD)) == (GOOD, "passed")


class Reply(BaseModel):
    answer: str
    year: int


def structured(answer, year=1932, **extra):
    return kit.calls("Reply", answer=answer, year=year, **extra)


def as_json(answer, year=1932, **extra):
    return json.dumps({"answer": answer, "year": year, **extra})


FORMATS = [(ToolStrategy(Reply), structured), (ProviderStrategy(Reply), as_json)]


@pytest.mark.parametrize(("strategy", "write"), FORMATS)
def test_every_field_of_a_structured_response_is_judged(strategy, write):
    gate = kit.gate(FakeJudge(reject="year: 1899"))
    llm = kit.model(kit.calls(), write(GOOD, 1899), write(GOOD, aside=SECRET))
    result = agent(llm, gate, response_format=strategy).invoke(ASK)
    assert result["structured_response"] == Reply(answer=GOOD, year=1932)
    assert gate.judge.cases[-1].draft == f"answer: {GOOD}\n\nyear: 1932"
    assert SECRET not in kit.dump(result)


@pytest.mark.parametrize("tools", [[kit.search], []])
@pytest.mark.parametrize("inner", [[], [after_model(lambda state, runtime: None)]])
@pytest.mark.parametrize(("strategy", "write"), FORMATS)
def test_a_rejected_structured_response_ends_the_run_with_a_notice(strategy, write, inner, tools):
    llm = kit.model(write(BAD))
    graph = agent(
        llm, tools=tools, inner=inner, gating={"evidence": lambda _: [FACT]}, response_format=strategy
    )
    result = graph.invoke(ASK, {"recursion_limit": 12})
    assert [message.text for message in result["messages"]] == [QUESTION, NOTICE]
    assert len(llm.prompts) == 2
    is_asked_again = isinstance(strategy, ToolStrategy) and inner and not tools
    assert result.get("structured_response") is (False if is_asked_again else None)


def test_a_structured_rewrite_runs_no_tool():
    both = AIMessage(
        "", tool_calls=[*structured(GOOD).tool_calls, {**kit.calls().tool_calls[0], "id": "again"}]
    )
    result = agent(kit.model(kit.calls(), structured(BAD), both), response_format=ToolStrategy(Reply)).invoke(
        ASK
    )
    assert result["structured_response"].answer == GOOD
    assert [message.text for message in result["messages"]].count(FACT) == 1


def test_a_pruned_structured_response_is_served_as_text():
    llm = kit.model(kit.calls(), structured(f"{GOOD} {BAD}"))
    result = agent(llm, kit.gate(repair="prune"), response_format=ToolStrategy(Reply)).invoke(ASK)
    assert (result.get("structured_response"), last(result)[1]) == (None, "passed")
    assert SECRET not in kit.dump(result)


def test_a_structured_response_that_does_not_parse_stays_out_of_the_state():
    llm = kit.model(kit.calls(), structured(BAD, year=SECRET), structured(GOOD))
    result = agent(llm, response_format=ToolStrategy(Reply)).invoke(ASK)
    assert result["structured_response"].answer == GOOD
    assert SECRET not in kit.dump(result)
    never = agent(kit.model(kit.calls(), structured(BAD, year=SECRET)), response_format=ToolStrategy(Reply))
    assert last(never.invoke(ASK)) == (NOTICE, "rejected")


def test_a_validation_error_is_raised_without_the_draft():
    with pytest.raises(StructuredOutputValidationError) as caught:
        agent(kit.model(BAD), response_format=ProviderStrategy(Reply)).invoke(ASK)
    assert SECRET not in kit.dump(caught.value)


def test_an_earlier_structured_answer_is_not_evidence():
    gate = kit.gate()
    llm = kit.model(kit.calls(), structured(GOOD))
    graph = agent(llm, gate, response_format=ToolStrategy(Reply), checkpointer=InMemorySaver())
    graph.invoke(ASK, THREAD)
    graph.invoke({"messages": ["Are you sure?"]}, THREAD)
    assert kit.evidence_of(gate, 1) == [FACT]


def test_a_malformed_tool_call_does_not_carry_text_out():
    malformed = AIMessage("", invalid_tool_calls=[{"name": "Reply", "args": BAD, "id": "1", "error": None}])
    assert SECRET not in kit.dump(agent(kit.model(kit.calls(), malformed)).invoke(ASK))


def test_an_outage_serves_a_notice():
    gate = kit.gate(FakeJudge(script=JudgeError("Down.")))
    assert last(agent(kit.model(kit.calls(), GOOD), gate).invoke(ASK))[1] == "judge_unavailable"


def test_bad_configuration_is_refused():
    for options in ({"evidence_tools": "search"}, {"evidence_tools": [7]}, {"evidence": [FACT]}):
        with pytest.raises(ConfigError):
            ClefJudgeMiddleware(gate=kit.gate(), **options)
    with pytest.raises(ConfigError, match="tracers="):
        agent(kit.model(BAD, callbacks=[kit.Recorder()])).invoke(ASK)


@pytest.mark.parametrize("use_async", [False, True])
async def test_observe_changes_nothing_that_is_served(tmp_path, use_async):
    async def streamed(*middleware):
        graph = create_agent(
            kit.model(kit.calls(text="Let me look."), BAD), [kit.search], middleware=middleware
        )
        options = {"stream_mode": ["messages", "custom"]}
        parts = (
            [p async for p in graph.astream(ASK, **options)] if use_async else graph.stream(ASK, **options)
        )
        return [(chunk.content, chunk.response_metadata) for _, (chunk, _) in parts]

    gate = kit.observing(tmp_path)
    assert await streamed(ClefJudgeMiddleware(gate=gate)) == await streamed()
    gate.flush()
    assert [(case.draft, case.pack.passages[0].text) for case in gate.judge.cases] == [(BAD, FACT)]
