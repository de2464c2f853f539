"""A rewrite continues the writer's conversation and goes through all that follows the model."""

import re

import pytest
from langchain_classic.chains import ConversationalRetrievalChain
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import ConfigurableField, RunnableBranch, RunnableLambda, RunnablePassthrough

from clef_judge import ConfigError
from clef_judge.testing import FakeJudge
from langchain_clef import ClefJudgeRunnable
from tests.langchain import kit
from tests.langchain.kit import BAD, FACT, GOOD, NOTICE, QUESTION, SECRET

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

WITH_ADDRESS = f"{GOOD} Ask ann@example.org."
REDACTED = f"{GOOD} Ask the archive."


def redact(text):
    return re.sub(r"\w+@example\.org", "the archive", text)


def redact_answer(output):
    key = "answer" if "answer" in output else "result"
    output[key] = redact(output[key])  # In place, as applications do.
    return output


def broken(_):
    raise RuntimeError


CHAINS = {
    "sequence": (lambda llm, r: kit.text_chain(llm, r) | redact, QUESTION),
    "binding": (
        lambda llm, r: kit.text_chain(llm.bind(stop=["x"]), r).with_config(tags=["t"]) | redact,
        QUESTION,
    ),
    "retry": (lambda llm, r: kit.text_chain(llm.with_retry(), r).with_retry() | redact, QUESTION),
    "fallback": (
        lambda llm, r: RunnableLambda(broken).with_fallbacks([kit.text_chain(llm, r)]) | redact,
        QUESTION,
    ),
    "branch": (
        lambda llm, r: (
            RunnableBranch((lambda q: "joke" in q, kit.model("Ha")), kit.text_chain(llm, r)) | redact
        ),
        QUESTION,
    ),
    "create_retrieval_chain": (
        lambda llm, r: kit.retrieval_chain(llm, r) | redact_answer,
        {"input": QUESTION},
    ),
    "RetrievalQA": (lambda llm, r: kit.retrieval_qa(llm, r) | redact_answer, QUESTION),
    "ConversationalRetrievalChain": (
        lambda llm, r: (
            ConversationalRetrievalChain.from_llm(
                llm.model_copy(update={"custom_get_token_ids": str.split}),
                r,
                condense_question_llm=kit.model(QUESTION, "Asked twice"),
                max_tokens_limit=100,
            )
            | redact_answer
        ),
        {"question": "And when?", "chat_history": [("Is there a bridge?", "Yes.")]},
    ),
}


@pytest.mark.parametrize("use_async", [False, True])
@pytest.mark.parametrize("name", CHAINS)
async def test_a_rewrite_keeps_the_conversation_and_the_redaction_and_retrieves_once(name, use_async):
    build, value = CHAINS[name]
    llm, source, gate = kit.model(BAD, WITH_ADDRESS), kit.Retriever(), kit.gate()
    chain = ClefJudgeRunnable(build(llm, source), gate=gate, include_outcome=True)
    result = await chain.ainvoke(value) if use_async else chain.invoke(value)
    assert (result["outcome"].answer, result["outcome"].repaired) == (REDACTED, True)
    assert "ann@" not in kit.dump(result)
    assert [case.draft for case in gate.judge.cases] == [BAD, REDACTED]
    first, (*again, draft, feedback) = llm.prompts
    assert (again, again[0].type, draft.type, draft.text) == (first, "system", "ai", BAD)
    assert "block.0 (contradicted)" in feedback.text
    assert len(source.queries) == 1


def test_a_failed_repair_abstains_after_two_generations_and_one_retrieval():
    llm, source = kit.model(BAD, cache=InMemoryCache()), kit.Retriever()
    assert ClefJudgeRunnable(kit.text_chain(llm, source), gate=kit.gate()).invoke(QUESTION) == NOTICE
    assert (len(llm.prompts), len(source.queries)) == (2, 1)


def test_a_declined_answer_spends_no_repair():
    llm = kit.model("The sources do not say.")
    chain = ClefJudgeRunnable(kit.message_chain(llm), gate=kit.gate(FakeJudge(decline="do not say")))
    assert (chain.invoke("Who designed it?").response_metadata["clef"]["reason"], len(llm.prompts)) == (
        "declined",
        1,
    )


def test_the_rewrite_is_on_the_model_that_the_config_chose():
    default, chosen = kit.model("Wrong model."), kit.model(BAD, GOOD)
    llm = default.configurable_alternatives(ConfigurableField(id="llm"), other=chosen)
    chain = ClefJudgeRunnable(kit.text_chain(llm), gate=kit.gate())
    assert (chain.invoke(QUESTION, {"configurable": {"llm": "other"}}), default.prompts) == (GOOD, [])


def test_a_sibling_model_is_neither_taken_for_the_writer_nor_run_again():
    writer, titler = kit.model(BAD, GOOD), kit.model("Bridges")
    chain = {
        "context": kit.Retriever() | kit.join,
        "question": RunnablePassthrough(),
    } | RunnablePassthrough.assign(
        answer=kit.prompt() | writer | StrOutputParser(), title=kit.prompt() | titler
    )
    assert ClefJudgeRunnable(chain, gate=kit.gate()).invoke(QUESTION)["answer"] == GOOD
    assert (len(writer.prompts), len(titler.prompts)) == (2, 1)


def test_a_step_that_edits_its_input_in_place_does_not_retrieve_again():
    source = kit.Retriever()

    def add_context(value):
        value["context"] = kit.join(source.invoke(value["question"]))
        return value

    chain = (
        RunnablePassthrough.assign(lang=lambda _: "en") | add_context | kit.prompt() | kit.model(BAD, GOOD)
    )
    assert ClefJudgeRunnable(chain, gate=kit.gate()).invoke({"question": QUESTION}).text == GOOD
    assert len(source.queries) == 1


def test_a_completion_model_is_given_its_own_prompt_again():
    tracer = kit.Recorder()
    chain = ClefJudgeRunnable(
        kit.retrieval_qa(FakeListLLM(responses=[BAD, GOOD])), gate=kit.gate(), tracers=[tracer]
    )
    assert chain.invoke(QUESTION, {"callbacks": [tracer]})["result"] == GOOD
    first, second = [args[1][0] for args, _ in tracer.named("on_llm_start")]
    assert second.startswith(first + BAD)


def test_a_writer_that_read_only_summaries_is_shown_the_passages():
    llm = kit.model("Summary: the bridge is rather old.", BAD, GOOD, custom_get_token_ids=str.split)
    chain = ClefJudgeRunnable(kit.retrieval_qa(llm, chain_type="map_reduce"), gate=kit.gate())
    assert chain.invoke(QUESTION)["result"] == GOOD
    assert len(llm.prompts) == 3
    assert FACT in llm.prompts[-1][-1].text


def hidden(llm, after=str):
    return RunnableLambda(lambda question: after(kit.text_chain(llm).invoke(question)))


def test_a_model_inside_a_function_needs_llm_or_another_repair():
    condenser = kit.model(QUESTION) | StrOutputParser()
    for chain in (hidden(kit.model(BAD)), condenser | hidden(kit.model(BAD))):
        with pytest.raises(ConfigError, match=r"llm=.*repair='prune'"):
            ClefJudgeRunnable(chain, gate=kit.gate())
    pruned = ClefJudgeRunnable(hidden(kit.model(f"{GOOD} {BAD}")), gate=kit.gate(repair="prune"))
    assert pruned.invoke(QUESTION) == GOOD


@pytest.mark.parametrize("visible", [False, True])
def test_llm_continues_the_conversation_and_later_steps_still_run(visible):
    writer, second = kit.model(BAD), kit.model(WITH_ADDRESS)
    chain = (kit.text_chain(writer) if visible else hidden(writer)) | redact
    assert ClefJudgeRunnable(chain, gate=kit.gate(), llm=second).invoke(QUESTION) == REDACTED
    assert second.prompts[0][:2] == writer.prompts[0]


def test_a_bare_llm_does_not_replace_a_function_that_was_seen_to_edit_the_reply(caplog):
    def chain(llm):
        return ClefJudgeRunnable(
            hidden(kit.model(f"{BAD} Ask ann@example.org."), redact), gate=kit.gate(), llm=llm
        )

    assert chain(kit.model(WITH_ADDRESS)).invoke(QUESTION) == NOTICE
    assert "was not repaired" in caplog.text
    assert chain(kit.model(WITH_ADDRESS) | StrOutputParser() | redact).invoke(QUESTION) == REDACTED


def test_llm_repairs_a_writer_that_is_not_a_langchain_model_unless_a_step_could_be_skipped():
    chain = kit.Retriever() | RunnableLambda(lambda documents: BAD)
    assert ClefJudgeRunnable(chain, gate=kit.gate(), llm=kit.model(GOOD)).invoke(QUESTION) == GOOD
    guarded = ClefJudgeRunnable(chain | redact, gate=kit.gate(), llm=kit.model(WITH_ADDRESS))
    assert "ann@" not in guarded.invoke(QUESTION)


def test_a_writer_that_fails_in_the_repair_is_an_error_without_the_draft(caplog):
    llm = kit.model(BAD, lambda messages: RuntimeError(str(messages)))
    message = ClefJudgeRunnable(kit.message_chain(llm), gate=kit.gate()).invoke(QUESTION)
    assert message.response_metadata["clef"]["reason"] == "repair_failed"
    assert SECRET not in kit.dump(message) + caplog.text


def test_the_wrapped_chain_is_left_as_it_was():
    chain = kit.retrieval_qa(kit.model(BAD))
    ClefJudgeRunnable(chain, gate=kit.gate())
    assert chain.invoke(QUESTION)["result"] == BAD
