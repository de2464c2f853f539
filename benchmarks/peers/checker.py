"""Runs one checker, in its own environment, on the rows from stdin, and prints each one's seconds."""

import asyncio
import json
import sys
import time


def clef_judge(origin):
    from clef_judge import ClefJudge, Gate

    gate = Gate(ClefJudge(url=f"{origin}/systemone"), release="unqualified")

    async def check(question, evidence, answer):
        return (await gate.arun(question=question, evidence=evidence, draft=answer)).status == "released"

    return check


def ragas(origin):
    from openai import AsyncOpenAI
    from ragas.llms import llm_factory
    from ragas.metrics.collections import Faithfulness

    metric = Faithfulness(llm=llm_factory("gpt-4o-mini", client=AsyncOpenAI(base_url=origin, api_key="none")))

    async def check(question, evidence, answer):
        return (
            await metric.ascore(user_input=question, response=answer, retrieved_contexts=evidence)
        ).value == 1

    return check


def deepeval(origin, include_reason=True):
    from deepeval.metrics import FaithfulnessMetric
    from deepeval.models import OpenAIModel
    from deepeval.test_case import LLMTestCase

    model = OpenAIModel(model="gpt-4o-mini", base_url=origin, api_key="none")
    metric = FaithfulnessMetric(model=model, include_reason=include_reason)

    async def check(question, evidence, answer):
        case = LLMTestCase(input=question, actual_output=answer, retrieval_context=evidence)
        return await metric.a_measure(case, _show_indicator=False) == 1

    return check


def deepeval_without_reason(origin):
    return deepeval(origin, include_reason=False)


def llama_index(origin):
    from llama_index.core.evaluation import FaithfulnessEvaluator
    from llama_index.llms.openai import OpenAI

    evaluator = FaithfulnessEvaluator(llm=OpenAI(model="gpt-4o-mini", api_base=origin, api_key="none"))

    async def check(question, evidence, answer):
        return (await evaluator.aevaluate(query=question, response=answer, contexts=evidence)).passing

    return check


async def main(name, origin):
    results, sys.stdout = sys.stdout, sys.stderr  # Some peers print.
    check = globals()[name](origin)
    for line in sys.stdin:
        row = json.loads(line)
        started = time.perf_counter()
        if not await check(*row):
            raise SystemExit(f"{name} did not pass an answer that its simulated model supports.")
        print(time.perf_counter() - started, file=results, flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
