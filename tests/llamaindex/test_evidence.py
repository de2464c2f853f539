"""The evidence is what the LLM saw, under the numbers that it saw."""

import asyncio
import json
import re

import pytest
from llama_index.core import Document, SummaryIndex
from llama_index.core.base.response.schema import Response
from llama_index.core.postprocessor import LLMRerank, MetadataReplacementPostProcessor
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.prompts import PromptTemplate
from llama_index.core.query_engine import RouterQueryEngine
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.schema import IndexNode, MetadataMode, TextNode
from llama_index.core.tools import QueryEngineTool

from clef_judge.testing import FakeJudge
from llama_index_clef import ClefEvidencePostprocessor, ClefQueryEngine
from tests.llamaindex.support import (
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
    citation,
    everything_in,
    evidence,
    make_gate,
    multi_router,
    multi_step,
    plain,
    sub_question,
)

LONG = " ".join(f'Span {n} of the bridge isn\'t "old"; it is {n}\xa0m long.\n' for n in range(200)).strip()


def judged(engine, repair="off", **options):
    judge = FakeJudge(reject=LIE)
    response = ClefQueryEngine(engine, gate=make_gate(judge, repair=repair), **options).query(QUESTION)
    return response, evidence(judge) if judge.cases else None


def labelled_node():
    return TextNode(
        text=FACT, metadata={"town": "Orme", "cost": "SECRET"}, excluded_llm_metadata_keys=["cost"]
    )


@pytest.mark.parametrize("build", [plain, citation, sub_question])
def test_shown_metadata_counts_and_excluded_metadata_reaches_neither_judge_nor_repair(build):
    judge, llm = FakeJudge(reject=LIE), ScriptedLLM(BAD, GOOD)
    ClefQueryEngine(build(llm, FixedRetriever(labelled_node())), gate=make_gate(judge)).query(QUESTION)
    assert "town: Orme" in evidence(judge)[0]
    assert "town: Orme" in llm.prompts[1]
    assert "SECRET" not in everything_in([judge.cases, llm.requests])


def test_a_passage_has_its_nodes_id_and_its_documents_hash():
    document = Document(text=FACT)
    response, _ = judged(SummaryIndex.from_documents([document]).as_query_engine(llm=ScriptedLLM(GOOD)))
    (cited,) = response.metadata["clef"]["citations"]
    assert (cited["id"], cited["version"]) == (response.source_nodes[0].node_id, document.hash)


@pytest.mark.parametrize("build", [sub_question, multi_step, multi_router])
def test_generated_sub_answers_are_not_evidence(build):
    _, passages = judged(build(ScriptedLLM(GOOD), FixedRetriever(FACT)))
    assert passages[0] == FACT
    assert LIE not in everything_in(passages)


def test_a_source_that_a_sub_answer_copied_is_still_evidence():
    engine = sub_question(ScriptedLLM(GOOD), FixedRetriever(f"Some say: {BAD} They are wrong."))
    assert judged(engine)[1] == [f"Some say: {BAD} They are wrong."]


def test_an_engine_inside_an_index_gives_its_sources_and_not_its_answer():
    pointer = IndexNode(text="Bridges", index_id="bridges", obj=plain(ScriptedLLM(BAD)))
    index = SummaryIndex([TextNode(text="It is grey.")], objects=[pointer])
    assert LIE in everything_in(index.as_query_engine(llm=ScriptedLLM(GOOD)).query(QUESTION))
    response, passages = judged(index.as_query_engine(llm=ScriptedLLM(GOOD)))
    assert passages == ["It is grey.", FACT]
    assert LIE not in everything_in(response)


def test_text_cut_off_by_truncation_is_not_evidence():
    llm = ScriptedLLM(GOOD, window=600)
    _, passages = judged(
        plain(llm, FixedRetriever(FACT, LONG, "It is grey."), response_mode="simple_summarize")
    )
    shown = sum(f"Span {n} of the bridge" in llm.prompts[0] for n in range(200))
    assert 0 < shown < 200
    assert (passages[0], passages[2]) == (FACT, "")
    assert " ".join(LONG.split()).startswith(passages[1])
    assert passages[1].count("of the bridge") in (shown - 1, shown)


def test_citing_a_node_that_was_cut_off_is_rejected():
    engine = plain(
        ScriptedLLM("It is grey [2].", window=600),
        FixedRetriever(LONG, "It is grey."),
        response_mode="simple_summarize",
    )
    assert judged(engine)[0].metadata["clef"]["status"] == "abstained"


@pytest.mark.parametrize("mode", ["compact", "refine", "tree_summarize", "accumulate"])
def test_a_passage_shown_in_pieces_counts_in_full(mode):
    llm = ScriptedLLM(GOOD, window=1500)
    _, passages = judged(plain(llm, FixedRetriever(FACT, LONG, "It is grey."), response_mode=mode))
    assert not any(LONG in prompt for prompt in llm.prompts)
    assert passages == [FACT, LONG, "It is grey."]


@pytest.mark.parametrize(
    "options", [{"response_mode": "generation"}, {"text_qa_template": PromptTemplate("{query_str}")}]
)
def test_nodes_that_never_reached_the_prompt_are_no_evidence(options):
    response, passages = judged(plain(ScriptedLLM(GOOD), **options))
    assert (response.metadata["clef"]["reason"], passages) == ("no_evidence", None)


def test_a_gated_engine_can_be_one_of_several_under_another_gate():
    inner = ClefQueryEngine(plain(ScriptedLLM(BAD, GOOD)), gate=make_gate())
    tools = [
        QueryEngineTool.from_defaults(e) for e in (inner, plain(ScriptedLLM(BAD), FixedRetriever("Grey.")))
    ]
    response, passages = judged(RouterQueryEngine(FixedSelector(0, 1), tools, llm=ScriptedLLM(GOOD)))
    assert (str(response), passages) == (GOOD, [FACT, "Grey."])


@pytest.mark.parametrize("mode", ["compact", "simple_summarize"])
def test_real_passages_reach_the_judge_whole(report_rows, mode):
    for row in report_rows[::10]:
        engine = plain(ScriptedLLM("It is so."), FixedRetriever(*row["evidence"]), response_mode=mode)
        assert judged(engine)[1] == row["evidence"]


def test_what_only_a_reranker_was_shown_is_not_evidence():
    rerank = LLMRerank(llm=ScriptedLLM("Doc: 1, Relevance: 9\nDoc: 2, Relevance: 8"))
    engine = plain(
        ScriptedLLM(GOOD, window=600),
        FixedRetriever(LONG, "It is grey."),
        response_mode="simple_summarize",
        node_postprocessors=[rerank],
    )
    _, (first, second) = judged(engine)
    assert 0 < len(first) < len(LONG) / 2
    assert second == ""


def test_a_node_that_a_retriever_had_an_llm_write_is_dropped():
    class Imagining(FixedRetriever):
        def _retrieve(self, query_bundle):
            return FixedRetriever(FACT, ScriptedLLM(BAD).complete(query_bundle.query_str).text).nodes

    response, passages = judged(plain(ScriptedLLM(GOOD), Imagining()))
    assert passages == [FACT]
    assert LIE not in everything_in(response)


def test_a_found_node_counts_even_if_a_generated_query_spells_it_out():
    fusion = QueryFusionRetriever([FixedRetriever(FACT)], llm=ScriptedLLM(FACT), use_async=False)
    assert judged(plain(ScriptedLLM(GOOD), fusion))[1] == [FACT]


class TestCustomEngines:
    def test_one_with_its_own_client_may_use_an_llm_to_retrieve(self):
        fusion = QueryFusionRetriever([FixedRetriever(FACT)], llm=ScriptedLLM("Bridge?"), use_async=False)
        engine = FunctionEngine(answer=lambda question: Response(GOOD, fusion.retrieve(question)))
        assert judged(engine)[1] == [FACT]

    @pytest.mark.parametrize("asynchronous", [False, True])
    def test_one_that_returns_a_string_keeps_the_postprocessors_numbers(self, asynchronous):
        def answer(question):
            nodes = FixedRetriever("It is grey.", "It is long.", FACT).retrieve(question)[::-2]
            step = ClefEvidencePostprocessor()
            nodes = (
                asyncio.run(step.apostprocess_nodes(nodes)) if asynchronous else step.postprocess_nodes(nodes)
            )
            return ScriptedLLM(GOOD).complete(" ".join(n.get_content(MetadataMode.LLM) for n in nodes)).text

        assert judged(FunctionEngine(answer=answer))[1] == [FACT, "It is grey."]

    def test_one_that_returns_a_string_is_judged_on_its_nodes_as_postprocessed(self):
        sentence = TextNode(text="1932.", metadata={"window": FACT}, excluded_llm_metadata_keys=["window"])

        def answer(question):
            nodes = FixedRetriever(sentence).retrieve(question)
            for step in (ClefEvidencePostprocessor(), MetadataReplacementPostProcessor("window")):
                nodes = step.postprocess_nodes(nodes)
            return ScriptedLLM(GOOD).complete(nodes[0].text).text

        assert judged(FunctionEngine(answer=answer))[1] == [FACT]

    @pytest.mark.parametrize("render", [str, json.dumps])
    def test_one_that_returns_a_string_is_judged_on_what_it_retrieved_and_showed(self, render):
        retriever, llm = FixedRetriever(labelled_node(), LONG, "It is grey."), ScriptedLLM(GOOD)

        def answer(question):
            return llm.complete(" ".join(render(node.text) for node in retriever.retrieve(question)[:2])).text

        response, passages = judged(FunctionEngine(answer=answer))
        assert (passages, response.source_nodes) == ([FACT, LONG], [])

    def test_a_node_that_an_llm_wrote_is_dropped_and_one_that_it_copied_is_kept(self):
        llm = ScriptedLLM(BAD, FACT)

        def answer(question):
            notes = f"Notes: {llm.complete(question).text}"
            return Response(llm.complete(f"{FACT} {notes}").text, FixedRetriever(FACT, notes).nodes)

        response, passages = judged(FunctionEngine(answer=answer))
        assert (str(response), passages) == (FACT, [FACT])
        assert LIE not in everything_in(response)

    def test_one_that_hides_an_inner_engines_sources_keeps_them_hidden(self):
        inner = plain(ScriptedLLM(GOOD))
        response, passages = judged(FunctionEngine(answer=lambda question: f"Well: {inner.query(question)}"))
        assert (passages, response.source_nodes) == ([FACT], [])

    def test_one_with_its_own_client_is_judged_on_its_source_nodes_and_rewritten_by_llm(self):
        engine = FunctionEngine(answer=lambda _: Response(BAD, FixedRetriever(FACT).nodes))
        editor = ScriptedLLM(GOOD)
        response, passages = judged(engine, "rewrite", llm=editor)
        assert (str(response), passages) == (GOOD, [FACT])
        assert FACT in editor.prompts[0]


@pytest.mark.parametrize(
    "postprocessors", [[], [ClefEvidencePostprocessor()]], ids=["alone", "postprocessed"]
)
def test_the_citation_engines_numbering_is_kept(postprocessors):
    llm = ScriptedLLM(BAD, "It is grey [3].")
    retriever = FixedRetriever(f"{FACT} {'It is long. ' * 14}", "It is grey.")
    engine = citation(
        llm, retriever, citation_chunk_size=50, citation_chunk_overlap=0, node_postprocessors=postprocessors
    )
    response, passages = judged(engine, "rewrite")
    (cited,) = response.metadata["clef"]["citations"]
    assert passages[2] == response.source_nodes[2].text == "Source 3:\nIt is grey.\n"
    assert (cited["number"], cited["id"]) == (3, response.source_nodes[2].node_id)
    assert "[2] It is grey" not in llm.prompts[0]
    assert llm.prompts[1].count("It is grey.") == 1


def test_numbers_hold_when_a_later_step_reorders_and_drops_nodes():
    class Rerank(BaseNodePostprocessor):
        def _postprocess_nodes(self, nodes, query_bundle=None):
            return [nodes[2], nodes[0]]

    retriever = FixedRetriever("It is grey.", "It is long.", FACT)
    engine = plain(
        ScriptedLLM("It opened in 1932 [3]."),
        retriever,
        node_postprocessors=[ClefEvidencePostprocessor(), Rerank()],
    )
    response, passages = judged(engine)
    assert passages == ["It is grey.", "", FACT]
    assert response.metadata["clef"]["citations"][0]["id"] == retriever.nodes[2].node_id


def numbering(llm, retriever, **options):
    return plain(llm, retriever, node_postprocessors=[ClefEvidencePostprocessor()], **options)


@pytest.mark.parametrize("build", [numbering, citation])
class TestSeveralEnginesThatNumber:
    """Each inner LLM cites its last source by the number that it was shown."""

    def router(self, build, streaming=False):
        def cite(prompt):
            number, text = re.findall(r"(?:\[|Source )(\d+)(?:\] |:\n)(It is \w+)\.\n", prompt)[-1]
            return f"{text} [{number}]."

        def merge(prompt):
            return " ".join(re.findall(r"It is \w+ \[\d+\]\.", prompt))

        found = [("It is old.", "It is long."), ("It is long.", "It is grey.")]
        engines = [build(ScriptedLLM(cite), FixedRetriever(*texts), streaming=streaming) for texts in found]
        tools = [QueryEngineTool.from_defaults(engine) for engine in engines]
        return RouterQueryEngine(FixedSelector(0, 1), tools, llm=ScriptedLLM(merge))

    @pytest.mark.parametrize("method", ["query", "aquery"])
    @pytest.mark.parametrize("streaming", [False, True])
    async def test_one_number_stands_for_one_passage(self, build, method, streaming):
        judge = FakeJudge()
        engine = ClefQueryEngine(self.router(build, streaming), gate=make_gate(judge))
        for _ in range(2):
            response, _ = await ask(engine, method)
            cited = re.findall(r"(It is \w+) \[(\d+)\]", str(response))
            assert [text for text, _ in cited] == ["It is long", "It is grey"]
            assert len(evidence(judge)) == len(response.source_nodes) == 3
            for text, number in cited:
                assert text in evidence(judge)[int(number) - 1]
                assert text in response.source_nodes[int(number) - 1].text

    def test_observing_changes_no_number(self, build, tmp_path):
        gate = make_gate(release="observe", store=f"sqlite:///{tmp_path / 'runs.db'}")
        response = ClefQueryEngine(self.router(build), gate=gate).query(QUESTION)
        assert str(response) == str(self.router(build).query(QUESTION)) == "It is long [2]. It is grey [2]."
        assert gate.flush(30)
