import pickle

import pytest
from llama_index.core.schema import ImageNode, MediaResource, MetadataMode, Node, TextNode
from pydantic import ValidationError

from clef_judge import JudgeError
from clef_judge.testing import FakeJudge
from llama_index_clef import ClefEvidencePostprocessor, ClefQueryEngine
from tests.llamaindex.support import (
    FACT,
    GOOD,
    QUESTION,
    FixedRetriever,
    ScriptedLLM,
    ask,
    evidence,
    make_gate,
    plain,
)


def shown(nodes):
    return [node.get_content(MetadataMode.LLM) for node in nodes]


def process(*items, **options):
    return ClefEvidencePostprocessor(**options).postprocess_nodes(
        FixedRetriever(*items).nodes, query_str=QUESTION
    )


@pytest.mark.parametrize("method", ["query", "aquery"])
async def test_the_llm_sees_numbers_and_the_retrievers_nodes_are_untouched(method):
    llm, retriever = (
        ScriptedLLM(GOOD),
        FixedRetriever(FACT, TextNode(text="Grey.", metadata={"town": "Orme"})),
    )
    before = [node.model_dump() for node in retriever.nodes]
    engine = plain(llm, retriever, node_postprocessors=[ClefEvidencePostprocessor()])
    for _ in range(2):
        response, _ = await ask(engine, method)
    assert f"\n[1] {FACT}\n\n[2] town: Orme\n\nGrey.\n" in llm.prompts[1]
    assert [node.model_dump() for node in retriever.nodes] == before
    assert [(n.node_id, n.text, n.score) for n in response.source_nodes] == [
        (n.node_id, n.text, n.score) for n in retriever.nodes
    ]


def test_later_edits_do_not_reach_the_copies():
    node = TextNode(text=FACT, metadata={"tags": ["old"]})
    copies = process(node)
    node.metadata["tags"].append("new")
    node.set_content("Changed.")
    assert shown(copies) == [f"[1] tags: ['old']\n\n{FACT}"]


@pytest.mark.parametrize(
    "node",
    [TextNode(text=FACT), ImageNode(text=FACT, image="aGk="), Node(text_resource=MediaResource(text=FACT))],
    ids=["text", "image", "multimodal"],
)
def test_numbers_do_not_pile_up_and_nodes_keep_their_kind(node):
    (_, once) = process("First.", node)
    (twice,) = pickle.loads(pickle.dumps(process(once.node)))
    assert shown([once, twice]) == [f"[2] {FACT}", f"[1] {FACT}"]
    assert isinstance(twice.node, type(node))


def test_a_multimodal_synthesizer_shows_the_numbers_and_the_text_is_evidence():
    llm, judge = ScriptedLLM(GOOD), FakeJudge()
    retriever = FixedRetriever(TextNode(text=FACT, metadata={"town": "Orme"}))
    engine = plain(llm, retriever, multimodal=True, node_postprocessors=[ClefEvidencePostprocessor()])
    ClefQueryEngine(engine, gate=make_gate(judge)).query(QUESTION)
    assert f"[1] town: Orme {FACT}" in " ".join(llm.prompts[0].split())
    assert evidence(judge) == [f"town: Orme\n\n{FACT}"]


async def test_screening_drops_irrelevant_nodes_and_numbers_the_rest():
    judge = FakeJudge(irrelevant="Soup")
    hidden = TextNode(text=FACT, metadata={"cost": "SECRET"}, excluded_llm_metadata_keys=["cost"])
    nodes = FixedRetriever("Soup is hot.", hidden, "It opened in 1933.").nodes
    kept = await ClefEvidencePostprocessor(judge=judge).apostprocess_nodes(nodes, query_str=QUESTION)
    assert shown(kept) == [f"[1] {FACT}", "[2] It opened in 1933."]
    assert evidence(judge) == ["Soup is hot.", FACT, "It opened in 1933."]


@pytest.mark.parametrize(("nodes", "calls"), [(0, 0), (64, 1), (65, 2)])
def test_one_call_screens_up_to_64_nodes(nodes, calls):
    judge = FakeJudge()
    assert len(process(*[FACT] * nodes, judge=judge)) == nodes
    assert len(judge.cases) == calls


@pytest.mark.parametrize("error", [JudgeError("down"), RuntimeError(FACT)])
def test_a_failure_of_any_call_drops_none(error, caplog):
    judge = FakeJudge(irrelevant="Soup", script=[{}, error])
    assert len(process(*["Soup."] * 65, judge=judge)) == 65
    assert "No node was dropped" in caplog.text
    assert FACT not in caplog.text


def test_a_node_without_text_is_not_screened():
    kept = process(ImageNode(image="aGk="), "Soup.", judge=FakeJudge(irrelevant=""))
    assert [type(node.node) for node in kept] == [ImageNode]


@pytest.mark.parametrize("options", [{"judge": "clef"}, {"deadline": 0}, {"gate": None}])
def test_bad_options(options):
    with pytest.raises(ValidationError):
        ClefEvidencePostprocessor(**options)
