"""Clef as a LangChain decision model, and a LangChain decision model as the judge."""

import base64
import math
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AutoModeMiddleware, ModelChoice, ModelRouterMiddleware
from langchain_core import exceptions
from langchain_core.decisions import BaseDecisionModel, Box, Choice, ClassifierResponse, Noul, Score
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda

from clef_judge import ClefClient, ClefError, ConfigError
from clef_judge.testing import Fault, SystemOneServer
from langchain_clef import ClefDecisionModel, ClefJudgeRunnable, DecisionModelJudge
from tests.langchain import kit
from tests.langchain.kit import BAD, FACT, GOOD, QUESTION, SECRET

pytestmark = pytest.mark.filterwarnings("ignore:.*beta")

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}
URGENT = {"urgent": Noul(instructions="Is it urgent?")}


@pytest.mark.parametrize("use_async", [False, True])
async def test_all_three_question_types(use_async):
    questions = {
        "urgent": Noul(instructions="Is it urgent?", criteria={"true": "Money is being lost"}),
        "team": Choice(instructions="Which team?", criteria={"sales": None, "billing": "Charges"}),
        "severity": Score(instructions="How bad?", criteria=["low", "medium", "high"]),
    }
    answers = {"urgent": 0.8, "team": "billing", "severity": "2"}
    with SystemOneServer(answer=lambda state, name, question: answers[name]) as server:
        model, request = (
            ClefDecisionModel(url=server.url),
            {"state": "Charged twice.", "questions": questions},
        )
        response = await model.ainvoke(request) if use_async else model.invoke(request)
    assert (response.nouls["urgent"].noul, response.choices["team"].choice) == (0.8, "billing")
    severity = response.scores["severity"]
    assert (severity.legend[2], severity.probabilities[2], severity.score) == ("high", 0.99, 1.98)
    assert response.usage["input_tokens"] > 0
    assert server.requests[0].json()["questions"]["urgent"]["criteria"] == {"true": "Money is being lost"}


def test_messages_documents_and_images_in_the_state():
    message = HumanMessage([{"type": "text", "text": "Is it broken?"}, IMAGE])
    with SystemOneServer() as server:
        state = {"messages": [message, kit.calls()], "manual": Document(FACT)}
        ClefDecisionModel(ClefClient(url=server.url)).invoke({"state": state, "questions": URGENT})
    body = server.requests[0].json()
    assert body["state"] == {
        "messages": [
            {"role": "user", "content": ["Is it broken?", "[image 1]"]},
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"name": "search", "args": {"query": "bridge"}}],
            },
        ],
        "manual": {"text": FACT, "metadata": {}},
    }
    assert base64.b64decode(body["images"][0].partition(",")[2]) == base64.b64decode(PIXEL)


@pytest.mark.parametrize(
    ("state", "questions"),
    [
        ("x", {"where": Box(instructions="The crack")}),
        ("x", {"q": Noul(instructions=[IMAGE])}),
        ("x", {}),
        ([{"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"}], URGENT),
        ([{"type": "image", "url": "https://example.org/a.png"}], URGENT),
    ],
)
def test_what_clef_cannot_read_is_refused_before_sending(state, questions):
    with SystemOneServer() as server, pytest.raises(exceptions.ModelInvalidRequestError):
        ClefDecisionModel(url=server.url).invoke({"state": state, "questions": questions})
    assert not server.requests


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (Fault.error(401), exceptions.ModelAuthenticationError),
        (Fault.rate_limit(), exceptions.ModelRateLimitError),
        (Fault.error(503), exceptions.ModelAPIError),
        (Fault.half_json(), exceptions.ModelError),
    ],
)
def test_errors_are_both_ours_and_langchains(fault, kind):
    with SystemOneServer(faults=lambda _: fault) as server, pytest.raises(kind) as caught:
        ClefDecisionModel(url=server.url, retries=0).invoke({"state": "x", "questions": URGENT})
    assert isinstance(caught.value, ClefError)
    assert caught.value.status == (None if fault.status == 200 else fault.status)


def test_the_token_is_in_no_repr_or_dump():
    with SystemOneServer() as server:
        model = ClefDecisionModel(url=server.url, api_token="s3cret")
        assert "s3cret" not in f"{model!r} {model.model_dump()} {model.to_json()}"
        with pytest.raises(ConfigError):
            ClefDecisionModel(model.client, timeout=1)


def test_langchains_router_runs_on_clef():
    fast, careful = kit.model("Fast."), kit.model("Careful.")
    choices = {
        "fast": ModelChoice(model=fast, criteria="Easy"),
        "careful": ModelChoice(model=careful, criteria="Hard"),
    }
    with SystemOneServer(answer=lambda state, *_: "careful" if "prove" in state else "fast") as server:
        classifier = ClefDecisionModel(url=server.url)
        router = ModelRouterMiddleware(choices=choices, instructions="How hard is it?", classifier=classifier)
        agent = create_agent(fast, middleware=[router])
        replies = [agent.invoke({"messages": [text]})["messages"][-1].text for text in ("Hi", "Now prove it")]
    assert replies == ["Fast.", "Careful."]


@pytest.mark.parametrize(("risk", "status"), [(0.02, "success"), (0.97, "error")])
def test_langchains_tool_approval_runs_on_clef(risk, status):
    with SystemOneServer(answer=lambda *_: risk) as server:
        approval = AutoModeMiddleware(tools=["search"], classifier=ClefDecisionModel(url=server.url))
        agent = create_agent(kit.model(kit.calls(), GOOD), [kit.search], middleware=[approval])
        assert agent.invoke({"messages": [QUESTION]})["messages"][2].status == status


class Scripted(BaseDecisionModel):
    """Passes everything, then lets `change` spoil the response."""

    model: str = "scripted"
    change: Any = None

    @property
    def _provider(self):
        return "test"

    def _classify(self, state, questions):
        answers = {}
        for name, question in questions.items():
            first, *others = question.criteria
            probabilities = {first: 1.0, **dict.fromkeys(others, 0.0)}
            answers[name] = {
                "type": "choice",
                "choice": first,
                "probabilities": probabilities,
                "confidence": 1,
            }
        response = ClassifierResponse(model=self.model, answers=answers)
        if self.change:
            self.change(response)
        return response


def run(model, **options):
    gate = kit.gate(DecisionModelJudge(model, **options), repair="off")
    return gate.run(question=QUESTION, evidence=[FACT], draft=GOOD)


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (None, "passed"),
        (lambda r: r.answers.pop("block.0"), "malformed_verdict"),
        (lambda r: setattr(r.answers["block.0"], "choice", "maybe"), "malformed_verdict"),
        (lambda r: r.answers["block.0"].probabilities.update(supported=math.nan), "malformed_verdict"),
        (lambda r: r.answers["block.0"].probabilities.update(supported=7.0), "malformed_verdict"),
        (lambda r: setattr(r, "usage", {"input_tokens": 3}), "truncated"),
        (lambda r: fail(exceptions.ModelRateLimitError(GOOD)), "rate_limited"),
        (lambda r: fail(RuntimeError(GOOD)), "judge_unavailable"),
    ],
)
def test_any_decision_model_is_held_to_our_validation(change, reason, caplog):
    assert run(Scripted(change=change)).reason == reason
    assert GOOD not in caplog.text


def test_the_model_is_part_of_the_fingerprint():
    fingerprints = [dict(kit.gate(DecisionModelJudge(Scripted(model=name))).fingerprint) for name in "aab"]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


async def test_the_judges_own_call_leaks_no_draft():
    with SystemOneServer(reject=SECRET) as server:
        model = ClefDecisionModel(url=server.url)
        gate = kit.gate(DecisionModelJudge(model))

        async def seen(runnable):
            return kit.dump([event async for event in runnable.astream_events(QUESTION)])

        async def bare(question):
            return (await gate.arun(question=question, evidence=[FACT], draft=BAD)).text

        async def unguarded(_):
            await model.ainvoke({"state": BAD, "questions": URGENT})

        assert SECRET in await seen(RunnableLambda(unguarded))
        assert SECRET not in await seen(RunnableLambda(bare))
        wrapped = await seen(ClefJudgeRunnable(kit.text_chain(kit.model(BAD, GOOD)), gate=gate))
        assert (SECRET in wrapped, GOOD in wrapped, len(server.requests)) == (False, True, 4)
