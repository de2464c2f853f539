import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from llama_index.core import QueryBundle, Settings, get_response_synthesizer
from llama_index.core.base.response.schema import (
    AsyncStreamingResponse,
    PydanticResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.chat_engine import CondenseQuestionChatEngine
from llama_index.core.evaluation import FaithfulnessEvaluator
from llama_index.core.prompts import PromptTemplate
from llama_index.core.query_engine import RetrieverQueryEngine, RetryQueryEngine, RouterQueryEngine
from llama_index.core.tools import QueryEngineTool
from llama_index.core.types import BaseOutputParser
from pydantic import BaseModel

import llama_index_clef
from clef_judge import ConfigError, Gate, JudgeError
from clef_judge.testing import FakeJudge
from llama_index_clef import ClefEvidencePostprocessor, ClefQueryEngine
from tests.llamaindex.support import (
    ABSTAINED,
    BAD,
    FACT,
    GOOD,
    LIE,
    QUESTION,
    FixedRetriever,
    FixedSelector,
    FunctionEngine,
    ScriptedLLM,
    ask,
    everything_in,
    evidence,
    make_gate,
    multi_step,
    plain,
    router,
    sub_question,
)

BOTH = pytest.mark.parametrize("method", ["query", "aquery"])


def outcome_of(engine, gate=None, **options):
    return ClefQueryEngine(engine, gate=gate or make_gate(), **options).query(QUESTION).metadata["clef"]


def test_public_names():
    assert llama_index_clef.__all__ == [
        "ClefChatEngine",
        "ClefEvaluator",
        "ClefEvidencePostprocessor",
        "ClefFunctionAgent",
        "ClefQueryEngine",
        "ClefQueryTool",
    ]


@BOTH
async def test_a_passing_answer_is_served_byte_for_byte_with_its_sources(method):
    draft, judge = f"  {GOOD}\n\n", FakeJudge()
    llm, retriever = ScriptedLLM(draft), FixedRetriever(FACT)
    response, _ = await ask(ClefQueryEngine(plain(llm, retriever), gate=make_gate(judge)), method)
    node_id = retriever.nodes[0].node_id
    assert (response.response, response.source_nodes) == (draft, retriever.nodes)
    assert list(response.metadata) == [node_id, "clef"]
    assert [citation["id"] for citation in response.metadata["clef"]["citations"]] == [node_id]
    assert (len(llm.requests), len(judge.cases), judge.cases[0].pack.question) == (1, 1, QUESTION)


@pytest.mark.parametrize("texts", [[], [""], ["  "]])
@pytest.mark.parametrize("streaming", [False, True])
def test_no_evidence_abstains_without_the_judge(texts, streaming):
    judge = FakeJudge()
    outcome = outcome_of(
        plain(ScriptedLLM(GOOD), FixedRetriever(*texts), streaming=streaming), make_gate(judge)
    )
    assert (outcome["status"], outcome["reason"], judge.cases) == ("abstained", "no_evidence", [])


@pytest.mark.parametrize("draft", ["", "[1]"])
def test_an_empty_draft_is_never_released(draft):
    assert outcome_of(plain(ScriptedLLM(draft)))["status"] == "abstained"


def test_a_declining_draft_spends_no_repair():
    llm = ScriptedLLM("The sources do not say.")
    outcome = outcome_of(plain(llm), make_gate(FakeJudge(decline="do not say")))
    assert (outcome["reason"], len(llm.requests)) == ("declined", 1)


@BOTH
async def test_an_outage_is_an_error_notice_or_raises_on_request(method):
    judge = FakeJudge(script=JudgeError("down"))
    response, _ = await ask(ClefQueryEngine(plain(ScriptedLLM(BAD)), gate=make_gate(judge)), method)
    assert response.metadata["clef"]["status"] == "error"
    assert LIE not in everything_in(response)
    with pytest.raises(JudgeError):
        await ask(ClefQueryEngine(plain(ScriptedLLM(BAD)), gate=make_gate(judge, on_error="raise")), method)


def test_facts_are_fetched_for_each_query_and_a_failure_is_an_error():
    judge, tiers = FakeJudge(), iter(["gold", "basic"])
    engine = ClefQueryEngine(
        plain(ScriptedLLM(GOOD)), gate=make_gate(judge), facts=lambda: {"tier": next(tiers)}
    )
    statuses = [engine.query(QUESTION).metadata["clef"]["status"] for _ in range(3)]
    assert statuses == ["released", "released", "error"]
    assert [case.pack.facts for case in judge.cases] == [("tier: gold",), ("tier: basic",)]


def test_the_engines_prompts_keep_their_keys():
    llm = ScriptedLLM(GOOD)
    engine = ClefQueryEngine(plain(llm), gate=make_gate())
    engine.update_prompts({"response_synthesizer:text_qa_template": PromptTemplate("Cite! {context_str}")})
    engine.query(QUESTION)
    assert llm.prompts == [f"Cite! {FACT}"]


@pytest.mark.parametrize(("second", "served"), [(BAD, ABSTAINED), (GOOD, GOOD)])
async def test_retrieving_and_synthesizing_in_two_steps_is_gated(second, served):
    judge, query = FakeJudge(reject=LIE), QueryBundle(QUESTION)
    llm, retriever = ScriptedLLM(BAD, second, BAD, second), FixedRetriever(FACT, "It is grey.")
    engine = ClefQueryEngine(plain(llm, retriever), gate=make_gate(judge))
    assert str(engine.synthesize(query, engine.retrieve(query)[:1])) == served
    assert str(await engine.asynthesize(query, (await engine.aretrieve(query))[:1])) == served
    assert evidence(judge) == [FACT]


def test_the_last_draft_of_a_retry_engine_is_judged():
    critic = FaithfulnessEvaluator(llm=ScriptedLLM("NO"))
    engine = RetryQueryEngine(plain(ScriptedLLM(BAD)), critic, max_retries=1)
    assert str(engine.query(QUESTION)) == BAD
    judge = FakeJudge(reject=LIE)
    assert outcome_of(engine, make_gate(judge, repair="off"))["status"] == "abstained"
    assert evidence(judge) == [FACT]


class TestStreaming:
    @pytest.mark.parametrize(
        ("method", "kind"), [("query", StreamingResponse), ("aquery", AsyncStreamingResponse)]
    )
    async def test_it_can_be_switched_on_or_off(self, method, kind):
        on = ClefQueryEngine(plain(ScriptedLLM(GOOD)), gate=make_gate(), streaming=True)
        off = ClefQueryEngine(plain(ScriptedLLM(GOOD), streaming=True), gate=make_gate(), streaming=False)
        assert [type((await ask(engine, method))[0]) for engine in (on, off)] == [kind, Response]

    def test_an_ordinary_condensing_chat_engine_can_stream_it(self):
        llm = ScriptedLLM(BAD)
        chat = CondenseQuestionChatEngine.from_defaults(
            ClefQueryEngine(plain(llm), gate=make_gate(), streaming=True), llm=llm
        )
        assert "".join(chat.stream_chat(QUESTION).response_gen) == ABSTAINED
        assert LIE not in everything_in(chat.chat_history)


class TestRewrite:
    @BOTH
    @pytest.mark.parametrize("streaming", [False, True])
    async def test_it_continues_the_writers_chat(self, method, streaming):
        llm = ScriptedLLM(BAD, GOOD, system_prompt="Speak like a pirate.")
        await ask(
            ClefQueryEngine(
                plain(llm, streaming=streaming, node_postprocessors=[ClefEvidencePostprocessor()]),
                gate=make_gate(),
            ),
            method,
        )
        first, (*earlier, draft, feedback) = llm.requests
        assert earlier == first
        assert first[0].content == "Speak like a pirate."
        assert (draft.role, draft.content, feedback.role) == ("assistant", BAD, "user")
        assert "block.0 (contradicted)" in feedback.content
        assert FACT not in feedback.content

    @BOTH
    async def test_it_continues_a_completion(self, method):
        llm = ScriptedLLM(BAD, GOOD, is_chat=False)
        response, _ = await ask(ClefQueryEngine(plain(llm), gate=make_gate()), method)
        assert llm.requests[1].startswith(llm.requests[0] + BAD)
        assert str(response) == GOOD

    def test_it_goes_to_the_model_of_the_chosen_route(self):
        other, chosen = ScriptedLLM(BAD), ScriptedLLM(BAD, GOOD)
        tools = [QueryEngineTool.from_defaults(plain(llm)) for llm in (other, chosen)]
        assert outcome_of(RouterQueryEngine(FixedSelector(1), tools, llm=other))["answer"] == GOOD
        assert other.requests == []

    def test_it_shows_the_sources_behind_sub_answers(self):
        llm = ScriptedLLM(BAD, GOOD)
        outcome_of(sub_question(llm, FixedRetriever(FACT)))
        assert [FACT in prompt for prompt in llm.prompts] == [False, True]

    def test_added_sources_stay_within_the_window(self):
        texts = [f"Chapter {n}. " + "The bridge is long. " * 60 for n in range(6)]
        llm = ScriptedLLM(BAD, window=1200)
        outcome_of(plain(llm, FixedRetriever(*texts), response_mode="refine"))
        assert 1 < sum(f"Chapter {n}." in llm.prompts[-1] for n in range(6)) < 6

    @pytest.mark.parametrize("is_chat", [False, True])
    def test_it_fits_the_window_that_the_draft_filled(self, is_chat):
        llm = ScriptedLLM(BAD, GOOD, window=1000, is_chat=is_chat)
        text = " ".join(f"Span {n} is long." for n in range(400))
        assert (
            outcome_of(plain(llm, FixedRetriever(text), response_mode="simple_summarize"))["answer"] == GOOD
        )
        first, second = llm.prompts
        assert 800 < len(Settings.tokenizer(second)) <= 1000 - llm.metadata.num_output
        assert second.startswith(first[:300])
        assert first[-300:] in second

    def test_it_goes_through_the_models_output_parser(self):
        class Redact(BaseOutputParser):
            def parse(self, output):
                return output.replace("Ann", "[name]")

        llm = ScriptedLLM(BAD, "Ann opened it in 1932.", output_parser=Redact())
        assert outcome_of(plain(llm))["answer"] == "[name] opened it in 1932."

    def test_it_goes_to_a_streaming_model_and_not_to_the_model_inside_it(self):
        inner = ScriptedLLM(BAD, "Ann opened it.")
        outer = ScriptedLLM(lambda prompt: inner.complete(prompt).text.replace("Ann", "[name]"))
        assert outcome_of(plain(outer, streaming=True))["answer"] == "[name] opened it."

    def test_another_model_can_write_it(self):
        writer, editor = ScriptedLLM(BAD), ScriptedLLM(GOOD)
        assert outcome_of(plain(writer), llm=editor)["answer"] == GOOD
        assert editor.requests[0][:-2] == writer.requests[0]

    def test_a_failing_writer_is_an_error_without_the_draft(self):
        outcome = outcome_of(plain(ScriptedLLM(BAD, RuntimeError(BAD))))
        assert (outcome["status"], outcome["reason"]) == ("error", "repair_failed")

    def test_pruning_needs_no_writer(self):
        llm = ScriptedLLM(f"{GOOD} {BAD}")
        assert (outcome_of(plain(llm), make_gate(repair="prune"))["answer"], len(llm.requests)) == (GOOD, 1)


class Redacting(RetrieverQueryEngine):
    def _query(self, query_bundle):
        response = super()._query(query_bundle)
        return Response(response.response.replace("Ann", "[name]"), response.source_nodes)


class OwnRetrieval(RetrieverQueryEngine):
    def retrieve(self, query_bundle):
        return super().retrieve(query_bundle)[:1]


class Bridge(BaseModel):
    name: str
    opened: str


class TestConstruction:
    @pytest.mark.parametrize(
        "build",
        [
            lambda llm: Redacting(FixedRetriever(FACT), get_response_synthesizer(llm=llm)),
            lambda llm: FunctionEngine(answer=plain(llm).query),
            lambda llm: plain(llm, response_mode="accumulate"),
            lambda llm: plain(llm, output_cls=Bridge),
            lambda llm: RouterQueryEngine(
                FixedSelector(0), [QueryEngineTool.from_defaults(FunctionEngine(answer=str))], llm=llm
            ),
        ],
        ids=["subclass", "custom", "accumulate", "structured", "routed_custom"],
    )
    def test_an_unfaithful_rewrite_is_refused(self, build):
        llm = ScriptedLLM(GOOD)
        with pytest.raises(ConfigError, match=r"llm=.*repair='prune'"):
            ClefQueryEngine(build(llm), gate=make_gate())
        ClefQueryEngine(build(llm), gate=make_gate(), llm=llm)
        ClefQueryEngine(build(llm), gate=make_gate(repair="prune"))

    def test_a_subclass_that_changes_only_retrieval_is_rewritten(self):
        engine = OwnRetrieval(FixedRetriever(FACT), get_response_synthesizer(llm=ScriptedLLM(BAD, GOOD)))
        assert outcome_of(engine)["answer"] == GOOD

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"gate": Gate(FakeJudge())}, "release="),
            ({"gate": FakeJudge()}, "must be a Gate"),
            ({"facts": [7]}, "A fact must be a string"),
            ({"llm": "gpt"}, "LlamaIndex LLM"),
            ({"query_engine": FixedRetriever()}, "wraps a query engine"),
        ],
    )
    def test_bad_options(self, options, message):
        with pytest.raises(ConfigError, match=message):
            ClefQueryEngine(**{"query_engine": plain(ScriptedLLM(GOOD)), "gate": make_gate(), **options})


class TestStructuredOutput:
    def query(self, opened):
        llm = ScriptedLLM(Bridge(name="The old Orme road and rail bridge", opened=opened).model_dump_json())
        llm.pydantic_program_mode = "llm"
        return ClefQueryEngine(plain(llm, output_cls=Bridge), gate=make_gate(repair="off")).query(QUESTION)

    def test_a_passing_object_keeps_its_type(self):
        response = self.query("1932")
        assert (type(response), response.opened) == (PydanticResponse, "1932")

    def test_a_failing_field_withholds_the_object(self):
        response = self.query(LIE)
        assert str(response) == ABSTAINED
        assert LIE not in everything_in(response)


class TestMetadata:
    def engine(self, draft):
        metadata = {"tenant": "acme", "seconds": 1.5, "preview": draft.upper()}
        return FunctionEngine(answer=lambda _: Response(draft, FixedRetriever(FACT).nodes, metadata))

    def test_it_is_kept_when_the_draft_is_released_as_written(self):
        response = ClefQueryEngine(self.engine(GOOD), gate=make_gate(repair="off")).query(QUESTION)
        assert list(response.metadata) == ["tenant", "seconds", "preview", "clef"]

    @pytest.mark.parametrize("draft", [BAD, f"{GOOD} {BAD}"], ids=["abstained", "repaired"])
    def test_only_numbers_are_kept_otherwise(self, draft):
        response = ClefQueryEngine(self.engine(draft), gate=make_gate(repair="prune")).query(QUESTION)
        assert list(response.metadata) == ["seconds", "clef"]

    @pytest.mark.parametrize("build", [router, sub_question, multi_step])
    def test_unjudged_text_is_removed_from_a_released_answer_too(self, build):
        assert LIE in everything_in(build(ScriptedLLM(GOOD), FixedRetriever(FACT)).query(QUESTION))
        response = ClefQueryEngine(build(ScriptedLLM(GOOD), FixedRetriever(FACT)), gate=make_gate()).query(
            QUESTION
        )
        assert str(response) == GOOD
        assert LIE not in everything_in(response)

    def test_drafts_that_the_engine_discarded_are_removed_and_its_sql_is_not(self):
        llm = ScriptedLLM("SELECT opened FROM bridges", BAD, GOOD)

        def answer(question):
            sql, *drafts = (llm.complete(FACT).text for _ in range(3))
            return Response(drafts[1], FixedRetriever(FACT).nodes, {"sql_query": sql, "candidates": drafts})

        response = ClefQueryEngine(FunctionEngine(answer=answer), gate=make_gate(repair="off")).query(
            QUESTION
        )
        assert list(response.metadata) == ["sql_query", "clef"]

    def test_the_route_is_still_reported(self):
        response = ClefQueryEngine(router(ScriptedLLM(BAD), FixedRetriever(FACT)), gate=make_gate()).query(
            QUESTION
        )
        assert response.metadata["selector_result"].ind == 0


class ProviderError(Exception):
    def __init__(self, body, *, status_code):
        super().__init__(f"Error: {body}")
        self.body, self.status_code = body, status_code


class TestEngineErrors:
    @BOTH
    async def test_one_raised_before_any_draft_is_untouched(self, method):
        error = ProviderError("Slow down.", status_code=429)
        with pytest.raises(ProviderError) as caught:
            await ask(ClefQueryEngine(plain(ScriptedLLM(error)), gate=make_gate()), method)
        assert caught.value is error

    @BOTH
    @pytest.mark.parametrize("streaming", [False, True])
    async def test_a_later_one_keeps_its_type_and_status_but_no_text(self, method, streaming):
        llm = ScriptedLLM(BAD, lambda prompt: ProviderError(prompt, status_code=400))
        engine = plain(llm, FixedRetriever(FACT, "It is grey."), response_mode="refine", streaming=streaming)
        with pytest.raises(ProviderError) as caught:
            await ask(ClefQueryEngine(engine, gate=make_gate()), method)
        assert LIE in llm.prompts[1]
        assert LIE not in everything_in(caught.value)
        assert caught.value.status_code == 400

    def test_a_providers_refusal_of_its_own_reply_loses_its_text(self):
        with pytest.raises(ProviderError) as caught:
            outcome_of(plain(ScriptedLLM(ProviderError({"failed_generation": BAD}, status_code=400))))
        assert LIE not in everything_in(caught.value)

    def test_one_that_cannot_be_rebuilt_falls_back_to_its_base(self):
        engine = FunctionEngine(answer=lambda _: Bridge.model_validate_json(BAD))
        with pytest.raises(ValueError, match="ValidationError") as caught:
            outcome_of(engine, make_gate(repair="off"))
        assert LIE not in everything_in(caught.value)

    async def test_cancellation_propagates(self):
        gate = make_gate(FakeJudge(latency=30))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ClefQueryEngine(plain(ScriptedLLM(BAD)), gate=gate).aquery(QUESTION), 0.05)


class TestSharing:
    """Each answer is right only if its own evidence and its own conversation were used."""

    class Retriever(FixedRetriever):
        def _retrieve(self, query_bundle):
            return FixedRetriever(f"Bridge <{query_bundle.query_str}> is open.").nodes

    def engine(self):
        def reply(prompt):
            name = prompt.partition("Bridge <")[2].partition(">")[0]
            return f"Bridge <{name}> is open." if "failed these checks" in prompt else BAD

        def backed(case):
            return {} if case.draft == case.pack.passages[0].text else {"block.0": "contradicted"}

        gate = make_gate(FakeJudge(script=backed, latency=0.001))
        return ClefQueryEngine(plain(ScriptedLLM(reply), self.Retriever()), gate=gate)

    names = tuple(map(str, range(32)))
    expected = tuple(f"Bridge <{name}> is open." for name in names)

    def test_among_threads(self):
        with ThreadPoolExecutor(8) as pool:
            assert tuple(map(str, pool.map(self.engine().query, self.names))) == self.expected

    async def test_among_tasks(self):
        assert tuple(map(str, await asyncio.gather(*map(self.engine().aquery, self.names)))) == self.expected
