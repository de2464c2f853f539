"""One set of scenarios gives the same outcomes through the core, LangChain and LlamaIndex.

The judge is the real client, talking to the loopback server.
"""

import asyncio
from dataclasses import dataclass, field
from typing import NamedTuple

import pytest
from langchain_core.documents import Document
from llama_index.core.schema import TextNode

from clef_judge import ClefJudge, Gate, Passage
from clef_judge.testing import Fault, SystemOneServer
from langchain_clef import ClefJudgeRunnable
from llama_index_clef import ClefChatEngine, ClefEvaluator, ClefEvidencePostprocessor, ClefQueryEngine
from tests.langchain import kit
from tests.llamaindex import support

QUESTION = "When did the bridge open?"
EVIDENCE = ("The Orme bridge opened in 1932.", "It is painted grey.")
GOOD, BAD = "It opened in 1932 [1].", "It opened in 1899 [1]."


@dataclass
class Scenario:
    drafts: list
    expected: tuple
    """The status, reason and answer, then the number of generations and of judge calls."""
    evidence: tuple = EVIDENCE
    faults: tuple = ()
    facts: tuple = ()
    options: dict = field(default_factory=dict)


UNTIDY = "Facts:\n\n- It opened in 1932 [1]\n- 회색입니다 [2]\n"
SCENARIOS = {
    "released": Scenario([GOOD], ("released", "passed", GOOD, 1, 1)),
    "byte_for_byte": Scenario([UNTIDY], ("released", "passed", UNTIDY, 1, 1)),
    "with_facts": Scenario([GOOD], ("released", "passed", GOOD, 1, 1), facts=("It is 2027.",)),
    "rewritten": Scenario([BAD, GOOD], ("released", "passed", GOOD, 2, 2)),
    "rejected_twice": Scenario([BAD, BAD], ("abstained", "rejected", None, 2, 2)),
    "pruned": Scenario([f"{GOOD} {BAD}"], ("released", "passed", GOOD, 1, 2), options={"repair": "prune"}),
    "repair_off": Scenario([BAD], ("abstained", "rejected", None, 1, 1), options={"repair": "off"}),
    "unknown_citation": Scenario(["It opened in 1932 [3].", GOOD], ("released", "passed", GOOD, 2, 1)),
    "uncited": Scenario(
        ["It opened in 1932."] * 2, ("abstained", "rejected", None, 2, 0), options={"require_citations": True}
    ),
    "only_a_marker": Scenario(["[1]", "[1]"], ("abstained", "rejected", None, 2, 0)),
    "declined": Scenario(["The sources do not say."], ("abstained", "declined", None, 1, 1)),
    "blank_evidence": Scenario([GOOD], ("abstained", "no_evidence", None, None, 0), evidence=("  ",)),
    "refused_token": Scenario(
        [GOOD], ("error", "authentication", None, 1, 1), faults=(Fault.error(401, 10000),)
    ),
    "half_a_verdict": Scenario(
        [GOOD], ("error", "malformed_verdict", None, 1, 1), faults=(Fault.half_json(),)
    ),
    "writer_fails": Scenario([BAD, RuntimeError(BAD)], ("error", "repair_failed", None, 2, 1)),
}


class Served(NamedTuple):
    text: str
    outcome: dict
    generations: int


def perform(asynchronous, call, acall, *args, **kwargs):
    return asyncio.run(acall(*args, **kwargs)) if asynchronous else call(*args, **kwargs)


def core(scenario, gate, asynchronous):
    drafts = list(scenario.drafts)

    def writer(prompt):
        if isinstance(draft := drafts.pop(0), Exception):
            raise draft
        return draft

    evidence = [Passage(text, f"doc-{n}") for n, text in enumerate(scenario.evidence)]
    outcome = perform(
        asynchronous,
        gate.run,
        gate.arun,
        question=QUESTION,
        evidence=evidence,
        writer=writer,
        facts=scenario.facts,
    )
    return Served(outcome.text, outcome.to_dict(), len(scenario.drafts) - len(drafts))


def langchain_runnable(scenario, gate, asynchronous):
    llm = kit.model(*scenario.drafts)
    retriever = kit.retriever(*(Document(text, id=f"doc-{n}") for n, text in enumerate(scenario.evidence)))
    chain = ClefJudgeRunnable(kit.message_chain(llm, retriever), gate=gate, facts=scenario.facts)
    message = perform(asynchronous, chain.invoke, chain.ainvoke, QUESTION)
    return Served(message.content, message.response_metadata["clef"], len(llm.prompts))


def llamaindex_parts(scenario):
    nodes = (TextNode(text=text, id_=f"doc-{n}") for n, text in enumerate(scenario.evidence))
    return support.ScriptedLLM(*scenario.drafts), support.FixedRetriever(*nodes)


def llamaindex_query_engine(scenario, gate, asynchronous):
    llm, retriever = llamaindex_parts(scenario)
    inner = support.plain(llm, retriever, node_postprocessors=[ClefEvidencePostprocessor()])
    engine = ClefQueryEngine(inner, gate=gate, facts=scenario.facts)
    response = perform(asynchronous, engine.query, engine.aquery, QUESTION)
    return Served(str(response), response.metadata["clef"], len(llm.requests))


def llamaindex_chat_engine(scenario, gate, asynchronous):
    llm, retriever = llamaindex_parts(scenario)
    engine = ClefChatEngine(support.context(llm, retriever), gate=gate, facts=scenario.facts)
    reply = perform(asynchronous, engine.chat, engine.achat, QUESTION)
    return Served(str(reply), reply.metadata["clef"], len(llm.requests))


def llamaindex_evaluator(scenario, gate, asynchronous):
    llm, retriever = llamaindex_parts(scenario)
    draft = support.plain(llm, retriever).query(QUESTION)
    evaluator = ClefEvaluator(gate=gate, facts=scenario.facts)
    response = perform(
        asynchronous, evaluator.verify_response, evaluator.averify_response, QUESTION, draft, llm
    )
    return Served(str(response), response.metadata["clef"], len(llm.requests))


def declining(state, name, question):
    return "declined" if name == "global.task_scope" and "do not say" in state else None


@pytest.fixture(scope="module")
def server():
    with SystemOneServer(reject="1899", answer=declining) as running:
        yield running


@pytest.fixture(scope="module")
def judge(server):
    return ClefJudge(url=server.url)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize(
    "route", [langchain_runnable, llamaindex_query_engine, llamaindex_chat_engine, llamaindex_evaluator]
)
def test_a_wrapper_gives_the_cores_outcome_from_the_same_judge_requests(
    server, judge, route, asynchronous, name
):
    scenario = SCENARIOS[name]
    gate = Gate(judge, release="unqualified", **scenario.options)

    def run(through):
        server.requests.clear()
        server.fail_next(*scenario.faults)
        served = through(scenario, gate, asynchronous)
        requests = [request.json() for request in server.requests]
        # Only chat wrappers ask whether a failed, uncited turn claims anything.
        about_answers = [request for request in requests if "turn.claims" not in request["questions"]]
        assert about_answers == requests or through is llamaindex_chat_engine
        return served, about_answers

    (reference, reference_requests), (served, requests) = run(core), run(route)
    status, reason, answer, generations, calls = scenario.expected
    assert (reference.outcome["status"], reference.outcome["reason"]) == (status, reason)
    assert (reference.outcome["answer"], len(reference_requests)) == (answer, calls)
    assert requests == reference_requests
    assert served.text == reference.text
    varying = {"run_id": None} | ({"usage": None} if route is llamaindex_chat_engine else {})
    assert served.outcome | varying == reference.outcome | varying
    # Without evidence the core asks for no draft, while a wrapped chain has already written one.
    assert generations is None or served.generations == reference.generations == generations
