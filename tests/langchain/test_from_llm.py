import pytest
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel, FakeListLLM
from langchain_core.messages import AIMessage

from clef_judge import CitedAnswer, ConfigError
from clef_judge.testing import FakeJudge
from langchain_clef import ClefJudgeRunnable
from tests.langchain import kit
from tests.langchain.kit import BAD, FACT, GOOD, NOTICE, QUESTION, SECRET

ANSWER = "It opened in 1932. [1]"


def cited(text, *citations, **fields):
    return kit.calls("CitedAnswer", blocks=[{"text": text, "citations": list(citations)}], **fields)


def ask(llm, source=None, value=QUESTION, gate=None, **options):
    chain = ClefJudgeRunnable.from_llm(llm, source or kit.Retriever(), gate=gate or kit.gate(), **options)
    message = chain.invoke(value)
    assert type(message) is AIMessage
    assert not message.tool_calls
    return message.text, message.response_metadata["clef"]["reason"]


def test_a_model_with_fallbacks_and_a_search_with_scores():
    llm = kit.model(ConnectionError()).with_fallbacks([kit.model(cited("It opened in 1932.", 1))])
    assert ask(llm, lambda query: [(Document(FACT), 0.9)]) == (ANSWER, "passed")


def test_cited_blocks_are_judged_and_rendered():
    llm = kit.model(cited("It opened in 1932.", 1))
    assert ask(llm, system_prompt=kit.SYSTEM, facts={"today": "2030-01-01"}) == (ANSWER, "passed")
    system, prompt = llm.prompts[0]
    assert system.text.startswith(kit.SYSTEM)
    assert all(text in prompt.text for text in (FACT, QUESTION, "2030-01-01"))


@pytest.mark.parametrize(
    "first",
    [
        cited(SECRET, 1),
        cited("It opened in 1932.", 7),
        kit.calls("CitedAnswer", blocks=SECRET),
        AIMessage(""),
        lambda _: CitedAnswer(blocks=SECRET),
    ],
    ids=["contradicted", "unknown citation", "wrong schema", "empty", "client's parser"],
)
def test_a_bad_draft_gets_one_repair_on_the_same_evidence(first):
    llm, source = kit.model(first, cited("It opened in 1932.", 1)), kit.Retriever()
    assert ask(llm, source) == (ANSWER, "passed")
    assert (len(llm.prompts), len(source.queries)) == (2, 1)
    assert ask(kit.model(first)) == (NOTICE, "rejected")


def test_the_writer_may_decline():
    llm, gate = kit.model(kit.calls("CitedAnswer", blocks=[], declined=True)), kit.gate()
    assert ask(llm, gate=gate) == (NOTICE, "declined")
    assert (len(llm.prompts), gate.judge.cases) == (1, [])


def test_without_evidence_no_model_is_called():
    llm = kit.model(GOOD)
    assert (ask(llm, kit.retriever()), llm.prompts) == ((NOTICE, "no_evidence"), [])


@pytest.mark.parametrize("kind", [FakeListChatModel, FakeListLLM])
def test_a_model_without_structured_output_writes_prose(kind):
    assert ask(kind(responses=[BAD, GOOD])) == (GOOD, "passed")
    with pytest.raises(ConfigError, match="no structured output"):
        ask(kind(responses=[GOOD]), structured=True)


def test_a_conversation_reaches_the_writer_and_the_judge():
    llm, gate = kit.model("Hello!"), kit.gate(FakeJudge(no_claims="Hello"))
    messages = [("user", "I am Ann."), ("ai", "Welcome."), ("user", "Hi")]
    assert ask(llm, kit.retriever(), messages, gate) == ("Hello!", "no_claims")
    assert "I am Ann." in llm.prompts[0][-1].text
    assert gate.judge.cases[0].pack.history == (("user", "I am Ann."), ("assistant", "Welcome."))


@pytest.mark.parametrize("value", [None, 7, {"a": 1}, [], "x" * 100_001])
def test_bad_input_is_an_error(value):
    llm = kit.model(GOOD)
    assert ask(llm, value=value)[1] in ("invalid_input", "too_large")
    assert llm.prompts == []


def test_observe_serves_the_first_draft(tmp_path):
    gate = kit.observing(tmp_path)
    assert ask(kit.model(cited(SECRET, 1)), gate=gate) == (f"{SECRET} [1]", "observed")
    gate.flush()
    assert len(gate.judge.cases) == 1
