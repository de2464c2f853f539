import asyncio
import json
import re

import pytest
from llama_index.core import SummaryIndex
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.objects import ObjectIndex
from llama_index.core.tools import FunctionTool, QueryEngineTool, RetrieverTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from pydantic import BaseModel

from clef_judge import ConfigError, JudgeError
from clef_judge.testing import FakeJudge
from llama_index_clef import ClefEvidencePostprocessor, ClefFunctionAgent, ClefQueryEngine, ClefQueryTool
from tests.llamaindex.support import (
    ABSTAINED,
    BAD,
    FACT,
    GOOD,
    LIE,
    QUESTION,
    FixedRetriever,
    ScriptedLLM,
    call,
    citation,
    everything_in,
    evidence,
    make_gate,
    plain,
)

SEARCH = call("search", input=QUESTION)


def search(input: str) -> str:
    return FACT


def agent_with(*replies, tools=(search,), judge=None, **options):
    return ClefFunctionAgent(gate=make_gate(judge), llm=ScriptedLLM(*replies), tools=list(tools), **options)


async def run(agent, question=QUESTION, **options):
    handler = agent.run(user_msg=question, **options)
    events = [event async for event in handler.stream_events()]
    return await handler, events


def tool_outputs(events):
    return [event.tool_output.content for event in events if hasattr(event, "tool_output")]


@pytest.mark.parametrize(
    ("tool", "passages"),
    [
        (search, [FACT]),
        (RetrieverTool.from_defaults(FixedRetriever(FACT, "Grey."), name="search"), [FACT, "Grey."]),
        (QueryEngineTool.from_defaults(plain(ScriptedLLM("In 1932.")), name="search"), [FACT]),
    ],
    ids=["function", "retriever", "query_engine"],
)
async def test_the_evidence_is_what_tools_found_and_never_what_they_wrote(tool, passages):
    judge = FakeJudge()
    result, _ = await run(agent_with(SEARCH, GOOD, tools=[tool], judge=judge))
    assert (str(result), evidence(judge)) == (GOOD, passages)


@pytest.mark.parametrize(
    ("draft", "reason"), [("Hello!", "no_claims"), ("I have refunded you.", "no_evidence")]
)
async def test_without_a_tool_call_only_a_turn_that_claims_nothing_is_served(draft, reason):
    result, _ = await run(agent_with(draft, judge=FakeJudge(no_claims="Hello")))
    assert result.metadata["clef"]["reason"] == reason


async def test_the_rewrite_continues_the_conversation_and_calls_no_tool():
    agent = agent_with(SEARCH, BAD, GOOD, system_prompt="Be brief.")
    _, events = await run(agent)
    assert agent.llm.requests[2][:-2] == agent.llm.requests[1]
    assert tool_outputs(events) == [FACT]
    result, events = await run(agent_with(SEARCH, BAD, SEARCH))
    assert (str(result), tool_outputs(events)) == (ABSTAINED, [FACT])


@pytest.mark.parametrize("with_context", [False, True])
async def test_a_follow_up_can_rest_on_an_earlier_tool_result(with_context):
    judge = FakeJudge()
    agent = agent_with(SEARCH, GOOD, judge=judge)
    carried = {"memory": ChatMemoryBuffer(token_limit=999), "ctx": Context(agent) if with_context else None}
    await run(agent, **carried)
    result, _ = await run(agent, "Are you sure?", **carried)
    assert (str(result), evidence(judge)) == (GOOD, [FACT])
    assert judge.cases[-1].pack.history == (("user", QUESTION), ("assistant", GOOD))


async def test_this_turns_passages_are_numbered_first_and_the_context_stays_serializable():
    judge, found = FakeJudge(), iter([FACT, "It is grey."])
    tool = FunctionTool.from_defaults(lambda input: next(found), name="search")
    agent = agent_with(SEARCH, GOOD, SEARCH, "Grey [1].", tools=[tool], judge=judge)
    ctx, memory = Context(agent), ChatMemoryBuffer(token_limit=999)
    await run(agent, ctx=ctx, memory=memory)
    await run(agent, "Its colour?", ctx=ctx, memory=memory)
    assert evidence(judge) == ["It is grey.", FACT]
    assert FACT in json.dumps(ctx.to_dict())


@pytest.mark.parametrize(("with_context", "reason"), [(True, "passed"), (False, "no_evidence")])
async def test_an_earlier_query_answer_counts_only_through_its_sources_in_the_context(with_context, reason):
    tool = QueryEngineTool.from_defaults(plain(ScriptedLLM(GOOD)), name="search")
    agent, memory = agent_with(SEARCH, GOOD, tools=[tool]), ChatMemoryBuffer(token_limit=999)
    ctx = Context(agent) if with_context else None
    await run(agent, memory=memory, ctx=ctx)
    assert (await run(agent, "Sure?", memory=memory, ctx=ctx))[0].metadata["clef"]["reason"] == reason


def failing(input: str) -> str:
    raise LookupError("No such bridge.")


def summarising(input: str) -> str:
    return ScriptedLLM(BAD).complete(input).text


def rephrasing(input: str) -> str:
    answer = ClefQueryEngine(plain(ScriptedLLM(GOOD)), gate=make_gate()).query(input)
    return ScriptedLLM(BAD).complete(str(answer)).text


def appending(input: str) -> str:
    answer = ClefQueryEngine(plain(ScriptedLLM(GOOD)), gate=make_gate()).query(input)
    return f"{answer} {ScriptedLLM(BAD).complete(input)}"


async def delegating(input: str) -> str:
    return str(await FunctionAgent(llm=ScriptedLLM(BAD)).run(user_msg=input))


def crashing_after_a_draft(input: str) -> str:
    raise ValueError(f"Cannot parse {plain(ScriptedLLM(BAD)).query(input)}")


@pytest.mark.parametrize(
    ("function", "shown"),
    [
        (failing, "No such bridge."),
        (lambda input: input, QUESTION),
        (summarising, ABSTAINED),
        (rephrasing, ABSTAINED),
        (appending, ABSTAINED),
        (delegating, ABSTAINED),
        (lambda input: plain(ScriptedLLM(BAD)).query(input), ABSTAINED),
        (lambda input: {"answer": str(plain(ScriptedLLM(BAD)).query(input))}, ABSTAINED),
        (crashing_after_a_draft, "ValueError"),
    ],
)
async def test_errors_echoes_and_rejected_tool_answers_back_nothing(function, shown):
    result, events = await run(
        agent_with(SEARCH, GOOD, tools=[FunctionTool.from_defaults(function, name="search")])
    )
    assert result.metadata["clef"]["reason"] == "no_evidence"
    assert tool_outputs(events)[0].startswith(shown)
    assert LIE not in everything_in([result, events])


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize(("draft", "served"), [(GOOD, GOOD), (BAD, ABSTAINED)])
async def test_a_directly_returned_query_answer_is_judged_once(gated, draft, served):
    judge, engine = FakeJudge(reject=LIE), plain(ScriptedLLM(draft))
    if gated:
        tool = ClefQueryTool.from_defaults(engine, name="search", gate=make_gate(judge))
    else:
        tool = QueryEngineTool.from_defaults(engine, name="search", return_direct=True)
    result, events = await run(agent_with(SEARCH, tools=[tool], judge=judge))
    assert str(result) == result.metadata["clef"]["text"] == served
    assert len(judge.cases) == (1 if draft == GOOD else 2)
    assert LIE not in everything_in([result, events])


async def test_the_query_tool_ends_an_ordinary_agents_turn():
    tool = ClefQueryTool.from_defaults(
        plain(ScriptedLLM(BAD, GOOD), streaming=True), "search", gate=make_gate()
    )
    result, events = await run(FunctionAgent(llm=ScriptedLLM(SEARCH, BAD), tools=[tool]))
    assert str(result) == GOOD
    assert LIE not in everything_in([result, events])
    assert tool.call(QUESTION).raw_output.metadata["clef"]["status"] == "released"


async def test_the_callers_tool_is_not_changed():
    tool = QueryEngineTool.from_defaults(plain(ScriptedLLM(BAD)), name="search")
    agent_with(SEARCH, tools=[tool])
    assert (await tool.acall(QUESTION)).content == BAD


async def test_a_tool_can_take_the_context_and_wait_for_a_person():
    async def search(ctx: Context, input: str) -> str:
        await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent(), waiter_id="approval")
        return FACT

    handler = agent_with(SEARCH, GOOD, tools=[search]).run(user_msg=QUESTION)
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            handler.ctx.send_event(HumanResponseEvent())
    assert str(await handler) == GOOD


async def test_a_hand_off_is_not_evidence():
    judge = FakeJudge()
    triage = agent_with(
        call("handoff", to_agent="expert", reason="It opened long ago."), name="triage", description="a"
    )
    expert = agent_with(SEARCH, GOOD, judge=judge, name="expert", description="b")
    result, _ = await run(AgentWorkflow([triage, expert], root_agent="triage"))
    assert (str(result), evidence(judge)) == (GOOD, [FACT])


async def test_a_run_that_dies_while_judging_leaves_no_draft_for_the_next():
    gate = make_gate(FakeJudge(script=[JudgeError("down")]), on_error="raise")
    agent = ClefFunctionAgent(gate=gate, llm=ScriptedLLM(SEARCH, BAD), tools=[search])
    ctx = Context(agent)
    with pytest.raises(JudgeError):
        await agent.run(user_msg=QUESTION, ctx=ctx)
    scratchpad = await ctx.store.get("scratchpad")
    assert FACT in everything_in(scratchpad)
    assert LIE not in everything_in(scratchpad)


async def test_concurrent_runs_keep_their_own_evidence():
    def reply(prompt):
        return prompt.splitlines()[-1] if "is open" in prompt else call("search", input=prompt)

    judge = FakeJudge(latency=0.001)
    tool = FunctionTool.from_defaults(lambda input: f"Bridge {input} is open.", name="search")
    agent = agent_with(reply, tools=[tool], judge=judge)
    await asyncio.gather(*(run(agent, str(n)) for n in range(8)))
    seen = {(case.pack.question, case.draft, *(p.text for p in case.pack.passages)) for case in judge.cases}
    assert seen == {(str(n), *[f"Bridge {n} is open."] * 2) for n in range(8)}


class Year(BaseModel):
    year: int


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_cls": Year}, "output_cls"),
        ({"early_stopping_method": "generate"}, "generate"),
        ({"tools": [FunctionTool.from_defaults(search, return_direct=True)]}, "return_direct"),
    ],
)
def test_options_that_would_bypass_the_gate_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        agent_with(GOOD, **options)


@pytest.mark.parametrize("in_workflow", [False, True])
async def test_a_generated_last_word_is_refused_at_run_time_too(in_workflow):
    agent = agent_with(SEARCH, BAD)
    with pytest.raises(ConfigError, match="generate"):
        await run(
            AgentWorkflow([agent]) if in_workflow else agent,
            max_iterations=1,
            early_stopping_method="generate",
        )


RECORD = "Order 77 was sent to Orme on Monday by the usual carrier, and it was signed for on Tuesday."


@pytest.mark.parametrize(
    "render",
    [
        lambda reply: {"record": RECORD, "summary": reply.content},
        lambda reply: json.dumps({"record": RECORD, "summary": reply.content.upper()}),
        lambda reply: f"{RECORD} Summary: {reply.content[:-12]}",
    ],
    ids=["field", "reworked", "cut"],
)
@pytest.mark.parametrize("word", [LIE, "week"])
async def test_an_llms_words_inside_a_tools_data_are_judged_against_the_rest(render, word):
    def search(input: str):
        llm = ScriptedLLM(f"Café note:\nit came that {word}, as we promised.")
        return render(llm.chat([ChatMessage(RECORD)]).message)

    judge = FakeJudge(reject=LIE)
    result, events = await run(agent_with(SEARCH, GOOD, tools=[search], judge=judge))
    assert LIE not in everything_in([result, events])
    assert str(result) == (ABSTAINED if word == LIE else GOOD)
    (passage,) = evidence(judge, 0)
    assert RECORD[:-1] in passage
    assert word.lower() not in passage.lower()


async def test_structured_output_from_a_tools_llm_is_not_data():
    def search(input: str) -> dict:
        (block,) = ScriptedLLM(call("Bridge", opened=LIE)).chat([ChatMessage(input)]).message.blocks
        return block.tool_kwargs

    result, events = await run(agent_with(SEARCH, GOOD, tools=[search]))
    assert (str(result), tool_outputs(events)) == (ABSTAINED, [ABSTAINED])


async def test_a_tool_may_use_an_llm_to_word_its_search():
    def search(input: str) -> str:
        query = ScriptedLLM("Orme bridge opened in").complete(input).text
        return f"{FixedRetriever(FACT).retrieve(query)[0].text} {RECORD}"

    judge = FakeJudge()
    await run(agent_with(SEARCH, GOOD, tools=[search], judge=judge))
    assert (len(judge.cases), evidence(judge)) == (1, [f"{FACT} {RECORD}"])


async def test_a_tool_retriever_works_in_a_workflow():
    tool = QueryEngineTool.from_defaults(plain(ScriptedLLM(BAD, GOOD)), name="search")
    tools = ObjectIndex.from_objects([tool], index_cls=SummaryIndex).as_retriever()
    result, events = await run(AgentWorkflow([agent_with(SEARCH, GOOD, tools=[], tool_retriever=tools)]))
    assert (str(result), tool_outputs(events)) == (GOOD, [GOOD])
    assert await tools.aretrieve(QUESTION) == [tool]


def retrieving(name, *texts):
    return RetrieverTool.from_defaults(FixedRetriever(*texts), [ClefEvidencePostprocessor()], name)


def listing(name, *texts):
    listed = "\n".join(f"[{number}] {text}" for number, text in enumerate(texts, 1))
    return FunctionTool.from_defaults(lambda input: f"Results:\n{listed}", name=name)


def cite_last(prompt):
    """Repeats the last statement in the prompt, under the number that stands beside it."""
    text = re.findall(r"It is \w+", prompt)[-1]
    beside = re.search(rf"(\d+)(?:\] |:\n){text}|{text} \[(\d+)", prompt)
    return f"{text} [{beside[1] or beside[2]}]."


def citing(name, *texts):
    return QueryEngineTool.from_defaults(citation(ScriptedLLM(cite_last), FixedRetriever(*texts)), name)


def gated(name, *texts):
    engine = citing(name, *texts).query_engine
    return ClefQueryTool.from_defaults(engine, name, return_direct=False, gate=make_gate())


@pytest.mark.parametrize("build", [retrieving, listing, citing, gated])
@pytest.mark.parametrize("in_workflow", [False, True])
async def test_the_numbers_of_a_turns_tools_form_one_sequence(build, in_workflow):
    judge = FakeJudge()
    tools = [build("age", "It is old.", "It is long."), build("paint", "It is wet.", "It is grey.")]
    agent = agent_with(call("age", input="?"), call("paint", input="?"), cite_last, tools=tools, judge=judge)
    runner = AgentWorkflow([agent]) if in_workflow else agent
    carried = {"ctx": Context(runner), "memory": ChatMemoryBuffer(token_limit=999)}
    for question in (QUESTION, "Are you sure?"):
        result, _ = await run(runner, question, **carried)
        assert str(result) == "It is grey [4]."
        assert "It is grey." in evidence(judge)[3]


async def test_parallel_calls_and_a_follow_up_from_memory_alone_keep_their_numbers():
    both = ChatMessage(role="assistant", blocks=[*call("a", input="?").blocks, *call("b", input="?").blocks])
    tools = [retrieving("a", "It is old.", "It is long."), retrieving("b", "It is wet.", "It is grey.")]
    judge, memory = FakeJudge(), ChatMemoryBuffer(token_limit=999)
    agent = agent_with(both, cite_last, tools=tools, judge=judge)
    for question in (QUESTION, "Are you sure?"):
        result, _ = await run(agent, question, memory=memory)
        assert str(result) == f"{evidence(judge)[3][:-1]} [4]."


async def test_gated_answers_that_one_tool_joins_keep_their_numbers():
    engines = [gated("search", text).query_engine for text in ("It is old.", "It is grey.")]

    def search(input: str) -> str:
        return " ".join(str(engine.query(input)) for engine in engines)

    judge = FakeJudge()
    result, _ = await run(agent_with(SEARCH, cite_last, tools=[search], judge=judge))
    assert (str(result), evidence(judge)[1:]) == ("It is grey [2].", ["Source 2:\nIt is grey.\n"])


class Reply(BaseModel):
    answer: str


@pytest.mark.parametrize("render", [dict, Reply, lambda **fields: json.dumps(fields)])
async def test_a_query_answer_in_a_tools_field_passes_in_its_own_shape(render):
    answer = "That bridge has been open to traffic since the year 1932."

    def search(input: str):
        return render(answer=str(plain(ScriptedLLM(answer)).query(input)))

    result, events = await run(agent_with(SEARCH, GOOD, tools=[search]))
    assert (str(result), tool_outputs(events)) == (GOOD, [str(render(answer=answer))])


async def test_rows_are_data_although_they_come_with_the_sql_that_an_llm_wrote():
    def search(input: str) -> dict:
        sql = ScriptedLLM("SELECT opened FROM bridges WHERE town = 'Orme'").complete(input).text
        return {"sql": sql, "columns": ["bridge", "opened"], "rows": [("The Orme road bridge", 1932)]}

    judge = FakeJudge()
    await run(agent_with(SEARCH, GOOD, tools=[search], judge=judge))
    assert (len(judge.cases), evidence(judge)) == (1, [str(search(QUESTION))])
