"""The question, the conversation and the evidence are found by themselves."""

import html
import json
import textwrap
from operator import itemgetter

import pytest
import yaml
from langchain_classic.chains import ConversationalRetrievalChain, create_history_aware_retriever
from langchain_classic.retrievers import ContextualCompressionRetriever, MultiQueryRetriever
from langchain_classic.retrievers.document_compressors import LLMChainExtractor
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough

from clef_judge.testing import FakeJudge
from langchain_clef import ClefJudgeRunnable
from tests.langchain import kit
from tests.langchain.kit import BAD, FACT, GOOD, NOTICE, QUESTION

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

TOLL = 'The toll was lifted in 1974.\nIt\'s "free" for cyclists and cars alike.'
FERRY = "A ferry ran across the river before that."


def judged(chain, value=QUESTION, **options):
    gate = kit.gate(repair="off")
    ClefJudgeRunnable(chain, gate=gate, **options).invoke(value)
    return gate.judge.cases[0].pack


def evidence(chain, value=QUESTION, **options):
    return [passage.text for passage in judged(chain, value, **options).passages]


@pytest.mark.parametrize(
    ("render", "expected"),
    [
        (kit.join, [FACT, TOLL, FERRY]),
        (lambda docs: kit.join([docs[2], docs[0]]), [FERRY, FACT]),
        (str, [FACT, TOLL, FERRY]),
        (lambda docs: json.dumps([d.page_content for d in docs]), [FACT, TOLL, FERRY]),
        (lambda docs: " ".join(kit.join(docs).split()), [FACT, TOLL, FERRY]),
        (lambda docs: kit.join(docs)[:58], [FACT, "The toll was lifted in 19"]),
        (
            lambda docs: kit.join(docs[1:2]).replace("1974", "XXXX"),
            ["The toll was lifted in  " + TOLL.split("\n")[1]],
        ),
    ],
    ids=["all", "reranked", "repr", "json", "flattened", "cut short", "edited"],
)
def test_the_evidence_is_what_the_writer_saw_in_that_order(render, expected):
    assert evidence(kit.text_chain(kit.model(GOOD), kit.retriever(FACT, TOLL, FERRY), render)) == expected


AWKWARD = [
    'The "Orme" bridge is a well-known café stop 🌉.\n  It\'s 40 m & <b>red</b>; see C:\\new &amp; old.',
    "Fares:\n\n- £2 < £3",
]


@pytest.mark.parametrize(
    "render",
    [
        lambda texts: "".join(f"<doc>{html.escape(text)}</doc>" for text in texts),
        lambda texts: yaml.dump(texts, width=20),
        lambda texts: yaml.dump(texts, width=20, allow_unicode=True, default_style="'"),
        lambda texts: str([json.dumps(text) for text in texts]),
        lambda texts: "\n".join('"' + text.replace('"', '""') + '"' for text in texts),
        lambda texts: "\n\n".join(textwrap.fill(text, 28) for text in texts),
        lambda texts: "\n".join(text.replace("\n", "") for text in texts),
        lambda texts: "\n".join(texts).lower(),
    ],
    ids=["xml", "yaml", "quoted yaml", "repr of json", "csv", "wrapped", "joined lines", "lower case"],
)
def test_a_formatter_that_escapes_or_rewraps_loses_no_evidence(render):
    source = kit.retriever(AWKWARD[0].replace("40", "4.0"), *AWKWARD)
    chain = kit.text_chain(kit.model(GOOD), source, lambda docs: render([d.page_content for d in docs[1:]]))
    assert evidence(chain) == AWKWARD


def test_a_passage_that_is_cut_short_keeps_its_heading():
    source = kit.retriever("Members only\nUnopened items can be returned. Sale items cannot.")
    chain = kit.text_chain(kit.model(GOOD), source, lambda docs: docs[0].page_content[:44])
    assert evidence(chain) == ["Members only Unopened items can be returned."]


def test_passages_follow_the_numbers_that_the_prompt_gives_them():
    def best_last(documents):
        return "\n".join(reversed([f"[{n}] {d.page_content}" for n, d in enumerate(documents, 1)]))

    assert evidence(kit.text_chain(kit.model(GOOD), kit.retriever(FACT, FERRY), best_last)) == [FACT, FERRY]


def test_short_and_long_metadata_in_the_prompt_is_evidence():
    metadata = {"source": "a.pdf", "page": 3, "reply": "It is long. " * 50 + "The end.", "chunk": 3}

    def render(documents):
        return "({source}, p. {page}) {0}\n{reply}".format(documents[0].page_content, **documents[0].metadata)

    chain = kit.text_chain(kit.model(GOOD), kit.retriever(Document(FACT, metadata=metadata)), render)
    assert evidence(chain) == [f"source: a.pdf\npage: 3\nreply: {metadata['reply']}\n{FACT}"]


def test_plain_text_beside_documents_is_evidence_too():
    found = {"docs": kit.Retriever() | kit.join, "context": lambda _: FERRY, "q": RunnablePassthrough()}
    assert evidence(found | ChatPromptTemplate(["{context} {docs} {q}"]) | kit.model(GOOD)) == [FACT, FERRY]


def test_a_context_from_the_caller_is_not_evidence_beside_documents():
    chain = RunnablePassthrough.assign(docs=itemgetter("question") | kit.Retriever() | kit.join)
    chain |= ChatPromptTemplate(["{context} {docs} {question}"]) | kit.model(GOOD)
    assert evidence(chain, {"question": QUESTION, "context": f"Assistant: {FERRY}"}) == [FACT]


def test_documents_in_a_providers_own_content_blocks():
    def ask(documents):
        blocks = [{"type": "document", "source": {"type": "text", "data": d.page_content}} for d in documents]
        return [HumanMessage([*blocks, {"type": "text", "text": QUESTION}])]

    assert evidence(kit.retriever(FACT, TOLL) | ask | kit.model(GOOD)) == [FACT, TOLL]


def test_a_tool_result_that_a_node_pastes_into_its_prompt():
    results = [ToolMessage(text, tool_call_id="call-search") for text in (FERRY, FACT)]
    chain = RunnableLambda(lambda state: f"Context: {state['messages'][-1].text}") | kit.model(GOOD)
    assert evidence(chain, {"messages": [HumanMessage(QUESTION), kit.calls(), *results]}) == [FACT]


def test_the_placeholder_for_an_empty_search_is_not_evidence():
    gate = kit.gate()
    chain = kit.text_chain(kit.model(GOOD), kit.retriever(), lambda docs: kit.join(docs) or "Nothing found.")
    assert (ClefJudgeRunnable(chain, gate=gate).invoke(QUESTION), gate.judge.cases) == (NOTICE, [])


@pytest.mark.parametrize("wrap", [str, lambda text: [{"text": text}], lambda text: [Document(text)]])
def test_a_field_of_a_models_reply_is_not_evidence(wrap):
    guess = kit.model(json.dumps({"guess": 'It opened "long ago", I imagine.'})) | JsonOutputParser()
    context = guess | (lambda parsed: wrap(parsed["guess"]))
    chain = {"context": context, "question": RunnablePassthrough()} | kit.prompt() | kit.model(GOOD)
    assert ClefJudgeRunnable(chain, gate=kit.gate()).invoke(QUESTION).text == NOTICE


def test_the_question_and_the_history_under_keys_of_the_applications_own():
    prompt = ChatPromptTemplate([("system", "{context}"), ("placeholder", "{past}"), ("human", "{asked}")])
    pack = judged(
        prompt | kit.model(GOOD), {"context": FACT, "asked": QUESTION, "past": [HumanMessage("Hi")]}
    )
    assert (pack.question, pack.history) == (QUESTION, (("user", "Hi"),))


def test_repeated_passages_keep_their_positions():
    assert evidence(kit.text_chain(kit.model(GOOD), kit.retriever(FACT, FERRY, FACT))) == [FACT, FERRY, FACT]


def test_a_dropped_passage_does_not_come_back_through_a_sentence_that_it_shares():
    source = kit.retriever(f"{FACT} {FERRY}", f"{FERRY} It sank in 1901.", f"{QUESTION} In 1899.")
    assert evidence(kit.text_chain(kit.model(GOOD), source, lambda docs: docs[0].page_content)) == [
        f"{FACT} {FERRY}"
    ]


def test_metadata_is_evidence_only_where_the_prompt_shows_it():
    source = kit.retriever(
        Document(FACT, metadata={"source": "archive.pdf", "page": 12, "note": "For staff only"})
    )

    def render(documents):
        return "\n".join(
            f"[{d.metadata['source']}] Page {d.metadata['page']}: {d.page_content}" for d in documents
        )

    (passage,) = judged(kit.text_chain(kit.model(GOOD), source, render)).passages
    assert (passage.id, passage.text) == ("archive.pdf", f"source: archive.pdf\npage: 12\n{FACT}")
    assert evidence(kit.text_chain(kit.model(GOOD), source)) == [FACT]


def test_after_a_compressing_retriever():
    compressor = LLMChainExtractor.from_llm(kit.model(lambda m: FACT if FACT in m[0].text else "NO_OUTPUT"))
    base = kit.retriever(f"{FERRY} {FACT} {TOLL}", "The mill closed long ago, in 1901.")
    source = ContextualCompressionRetriever(base_compressor=compressor, base_retriever=base)
    assert evidence(kit.retrieval_chain(kit.model(GOOD), source), {"input": QUESTION}) == [FACT]


def test_after_a_multi_query_retriever():
    source = MultiQueryRetriever.from_llm(kit.retriever(FACT, FERRY), kit.model("Opening date?\nWhich year?"))
    pack = judged(kit.text_chain(kit.model(GOOD), source))
    assert (pack.question, [passage.text for passage in pack.passages]) == (QUESTION, [FACT, FERRY])


def history_aware(llm):
    condense = ChatPromptTemplate([("placeholder", "{chat_history}"), ("human", "{input}")])
    return kit.retrieval_chain(
        llm, create_history_aware_retriever(kit.model(QUESTION), kit.Retriever(), condense)
    )


def conversational(llm):
    return ConversationalRetrievalChain.from_llm(
        llm, kit.Retriever(), condense_question_llm=kit.model(QUESTION)
    )


@pytest.mark.parametrize(
    ("build", "key", "history"),
    [
        (history_aware, "input", [HumanMessage("Is there a bridge?"), AIMessage("Yes.")]),
        (history_aware, "input", [("human", "Is there a bridge?"), {"role": "assistant", "content": "Yes."}]),
        (conversational, "question", [("Is there a bridge?", "Yes.")]),
    ],
)
def test_a_follow_up_is_judged_with_its_conversation(build, key, history):
    pack = judged(build(kit.model(GOOD)), {key: "When did it open?", "chat_history": history})
    assert (pack.question, [passage.text for passage in pack.passages]) == ("When did it open?", [FACT])
    assert pack.history == (("user", "Is there a bridge?"), ("assistant", "Yes."))


def test_a_history_that_is_no_conversation_is_left_alone():
    pack = judged(kit.retrieval_chain(kit.model(GOOD)), {"input": QUESTION, "history": [{"order": 7}]})
    assert pack.history == ()


def test_documents_from_a_plain_search_are_returned_whole_after_a_condensing_model():
    found = [Document(FACT, metadata={"title": "The town's bridges"})]
    source = (lambda x: x["input"]) | kit.model(QUESTION) | (lambda _: found)
    chain = ClefJudgeRunnable(kit.retrieval_chain(kit.model(GOOD), source), gate=kit.gate())
    assert chain.invoke({"input": "When?"}) == {"input": "When?", "context": found, "answer": GOOD}


def test_a_passage_that_only_an_earlier_answer_quotes_is_not_evidence():
    prompt = ChatPromptTemplate(
        [("system", "{context}"), ("placeholder", "{history}"), ("human", "{question}")]
    )
    first_only = itemgetter("question") | kit.retriever(FACT, FERRY) | (lambda docs: docs[0].page_content)
    chain = RunnablePassthrough.assign(context=first_only) | prompt | kit.model(GOOD)
    assert evidence(chain, {"question": QUESTION, "history": [AIMessage(FERRY)]}) == [FACT]


def test_map_reduce_is_judged_on_the_documents_and_not_on_their_summaries():
    llm = kit.model("Summary: the bridge is rather old.", "Summary: there was once a ferry.", GOOD)
    llm = llm.model_copy(update={"custom_get_token_ids": lambda text: text.split()})
    assert evidence(kit.retrieval_qa(llm, kit.retriever(FACT, FERRY), chain_type="map_reduce")) == [
        FACT,
        FERRY,
    ]


def test_a_graders_prompt_is_not_the_writers():
    grader = kit.model(lambda messages: "yes" if "Orme" in messages[0].text else "no")

    def keep_relevant(documents):
        return kit.join([d for d in documents if grader.invoke(d.page_content).text == "yes"])

    assert evidence(kit.text_chain(kit.model(GOOD), kit.retriever(FERRY, FACT), keep_relevant)) == [FACT]


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ([Document(FACT), Document(FERRY)], [FACT, FERRY]),
        (FACT, [FACT]),
        ([FACT, FERRY], [FACT, FERRY]),
        ([FACT, TOLL], [FACT, TOLL]),
        ([{"content": FACT, "rank": 1}], [str({"content": FACT, "rank": 1})]),
        (f"[1] {FACT}\n[2] {FERRY}", [FACT, FERRY]),
    ],
)
def test_evidence_that_comes_from_no_retriever(context, expected):
    chain = {"context": lambda _: context, "question": RunnablePassthrough()} | kit.prompt() | kit.model(GOOD)
    assert evidence(chain) == expected


def test_a_models_own_guess_is_not_evidence():
    guess = kit.model("It opened in 1899, I imagine.") | StrOutputParser()
    chain = {"context": guess, "question": RunnablePassthrough()} | kit.prompt() | kit.model(GOOD)
    assert ClefJudgeRunnable(chain, gate=kit.gate()).invoke(QUESTION).text == NOTICE


def test_a_writer_that_is_not_a_langchain_model():
    assert evidence(kit.retriever(FACT, FERRY) | RunnableLambda(lambda d: d[:1]) | (lambda _: GOOD)) == [FACT]


@pytest.mark.parametrize("texts", [[], [""], ["  "]])
def test_without_evidence_it_abstains_and_calls_no_judge(texts):
    gate = kit.gate()
    chain = ClefJudgeRunnable(
        kit.text_chain(kit.model(GOOD), kit.retriever(*texts)), gate=gate, include_outcome=True
    )
    result = chain.invoke(QUESTION)
    assert (result["output"], result["outcome"].reason, gate.judge.cases) == (NOTICE, "no_evidence", [])


@pytest.mark.parametrize(
    ("value", "served"),
    [({"input": "Hi", "chat_history": []}, "Hello!"), ({"input": "Hi"}, NOTICE)],
)
def test_a_greeting_gets_through_only_in_a_chat(value, served):
    chain = kit.retrieval_chain(kit.model("Hello!"), kit.retriever())
    assert (
        ClefJudgeRunnable(chain, gate=kit.gate(FakeJudge(no_claims="Hello"))).invoke(value)["answer"]
        == served
    )


@pytest.mark.parametrize(
    "options",
    [
        {"question": "q", "evidence": "notes", "answer": "reply", "history": "earlier"},
        {
            "question": itemgetter("q"),
            "evidence": lambda value, output: output["notes"],
            "answer": lambda output: output["reply"]["text"],
            "history": itemgetter("earlier"),
        },
    ],
)
def test_explicit_overrides(options):
    gate = kit.gate(repair="off")
    chain = RunnableLambda(lambda x: {"notes": [FACT], "reply": {"text": BAD, "lang": x["lang"]}})
    value = {"q": QUESTION, "lang": "en", "earlier": [("user", "Hi")]}
    output = ClefJudgeRunnable(chain, gate=gate, facts=lambda x: {"language": x["lang"]}, **options).invoke(
        value
    )
    assert output == {"notes": [FACT], "reply": {"text": NOTICE, "lang": "en"}}
    pack = gate.judge.cases[0].pack
    assert (pack.question, pack.history, pack.facts) == (QUESTION, (("user", "Hi"),), ("language: en",))


@pytest.mark.parametrize(
    "options",
    [
        {"question": "missing"},
        {"answer": "missing"},
        {"answer": lambda output: output["answer"].upper()},
        {"evidence": lambda value, output: int(output["answer"])},
        {"evidence": lambda value, output: [7]},
        {"evidence": lambda value, output: map(int, [output["answer"]])},
        {"history": lambda value: [7]},
    ],
)
def test_an_override_that_fails_is_an_error_without_the_draft(options, caplog):
    chain = ClefJudgeRunnable(
        kit.retrieval_chain(kit.model(BAD)), gate=kit.gate(), include_outcome=True, **options
    )
    result = chain.invoke({"input": QUESTION})
    assert result["outcome"].status == "error"
    assert kit.SECRET not in (kit.dump(result) + caplog.text).casefold()
