"""What each interface adds to a call, against a simulated judge that answers at once."""

import asyncio
import inspect
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from llama_index.core.evaluation import BatchEvalRunner, FaithfulnessEvaluator

from benchmarks import apps
from benchmarks.judge_server import WINDOW, judge_server
from benchmarks.workload import parser, print_table, sample
from clef_judge import ClefJudge, Gate
from clef_judge.testing import SystemOneServer
from llama_index_clef import ClefEvaluator

ROWS = 30
PASSES = 5


def gate_at(url):
    return Gate(ClefJudge(url=url, context_window=WINDOW), release="unqualified", on_outcome=RELEASED.append)


RELEASED = []


def milliseconds(runner, *calls, count=ROWS):
    """The median for each call. They take turns, so that a busy moment slows them all."""

    async def awaited(call, number):
        started = time.perf_counter()
        await call(number)
        return time.perf_counter() - started

    def timed(call, number):
        if inspect.iscoroutinefunction(call):
            return runner.run(awaited(call, number))
        started = time.perf_counter()
        call(number)
        return time.perf_counter() - started

    samples = [[timed(call, number % count) for call in calls] for number in range(count * (PASSES + 1))]
    return [statistics.median(column) * 1000 for column in zip(*samples[count:], strict=True)]


def by_number(call, argument):
    async def acall(number):
        return await call(argument(number))

    return acall if inspect.iscoroutinefunction(call) else lambda number: call(argument(number))


def core_row(runner, script, url):
    with SystemOneServer() as recorder:
        recording = apps.core(script, gate_at(recorder.url))
        for number in range(ROWS):
            recording.ask(script.question(number))
        bodies = [request.body for request in recorder.requests]
    app, client, aclient = apps.core(script, gate_at(url)), httpx.Client(), httpx.AsyncClient()

    async def apost(number):
        return (await aclient.post(url, content=bodies[number])).json()

    calls = [lambda n: client.post(url, content=bodies[n]).json(), by_number(app.ask, script.question)]
    bare, run, abare, arun = milliseconds(runner, *calls, apost, by_number(app.aask, script.question))
    runner.run(aclient.aclose())
    return [
        f"{bare:.2f}",
        f"{run:.2f} ({run / bare:.2f}x)",
        f"{abare:.2f}",
        f"{arun:.2f} ({arun / abare:.2f}x)",
    ]


def wrapper_rows(runner, script, gate):
    def evaluating(evaluator):
        def arguments(number):
            row = script.row(number)
            return {"query": row.question, "response": row.answer, "contexts": row.evidence}

        async def acall(number):
            assert (await evaluator.aevaluate(**arguments(number))).passing

        return lambda number: evaluator.evaluate(**arguments(number)), acall

    peer = FaithfulnessEvaluator(llm=apps.instant_llm(lambda prompt: "YES"))
    ours = ClefEvaluator(gate=gate)
    theirs, theirs_async = evaluating(peer)
    for build in apps.WRAPPERS:
        plain, gated = build(script, None), build(script, gate)
        calls = [by_number(call, script.question) for call in (plain.ask, gated.ask, plain.aask, gated.aask)]
        before, after, abefore, aafter, limit, alimit = milliseconds(runner, *calls, theirs, theirs_async)
        yield build.__name__, [(after - before, limit), (aafter - abefore, alimit)]
    mine, amine, limit, alimit = milliseconds(runner, *evaluating(ours), theirs, theirs_async)
    yield "evaluator", [(mine, limit), (amine, alimit)]

    rows = [script.row(number) for number in range(ROWS)]
    questions = [script.question(number) for number in range(ROWS)]
    columns = {"queries": questions, "response_strs": [row.answer for row in rows]}
    columns["contexts_list"] = [row.evidence for row in rows]
    batches = [by_number(apps.runnable(script, g).runnable.batch, lambda _: questions) for g in (None, gate)]
    batches += [
        by_number(apps.runnable(script, g).runnable.abatch, lambda _: questions) for g in (None, gate)
    ]
    for evaluator in (ours, peer):

        async def evaluate_all(_, evaluator=evaluator):
            await BatchEvalRunner({"it": evaluator}, workers=8).aevaluate_response_strs(**columns)

        batches.append(evaluate_all)
    before, after, abefore, aafter, mine, limit = (
        ms / ROWS for ms in milliseconds(runner, *batches, count=3)
    )
    yield "runnable, each of a batch", [(after - before, limit), (aafter - abefore, limit)]
    yield "evaluator, each of a batch", [None, (mine, limit)]


def command_row(runner, rows, url):
    with tempfile.TemporaryDirectory() as name:
        folder, row = Path(name), rows[0]
        files = [folder / f"{number}.txt" for number in range(len(row.evidence))]
        for path, text in zip(files, row.evidence, strict=True):
            path.write_text(text, encoding="utf-8")
        labels = "\n".join(json.dumps(each._asdict() | {"grounded": n % 2}) for n, each in enumerate(rows))
        (folder / "labels.jsonl").write_text(labels, encoding="utf-8")

        def command(*arguments):
            line = [Path(sys.executable).with_name("clef-judge"), *arguments, "--url", url]
            return lambda _: subprocess.run(
                line, check=True, capture_output=True, env={"CLEF_JUDGE_CACHE": name}
            )

        check = command("check", f"--question={row.question}", f"--answer={row.answer}", *files)
        evaluate = command("eval", folder / "labels.jsonl", "--rejudge")
        return [f"{ms:,.0f}" for ms in milliseconds(runner, check, evaluate, count=1)]


def main():
    options = parser(__doc__).parse_args()
    core, wrappers, commands = [], {}, []
    with judge_server() as url, asyncio.Runner() as runner:
        for scale in (1, 10):
            rows = sample(options, ROWS, scale)
            script = apps.Script(rows.__getitem__)
            core.append([f"{scale}x", *core_row(runner, script, url)])
            for name, pairs in wrapper_rows(runner, script, gate_at(url)):
                cells = [f"{pair[0]:.1f} ({pair[0] / pair[1]:.2f})" if pair else "" for pair in pairs]
                wrappers.setdefault(name, [name]).extend(cells)
            commands.append([f"{scale}x", *command_row(runner, rows, url)])
    if failed := [outcome.reason for outcome in RELEASED if outcome.status != "released"]:
        raise SystemExit(f"{len(failed)} of {len(RELEASED)} runs were not released: {set(failed)}")
    print_table(["Input", "Bare POST, ms", "gate.run", "Bare async POST", "gate.arun"], core)
    print("Added ms, the judge's HTTP call included, and as a share of FaithfulnessEvaluator's:\n")
    print_table(["Interface", "1x sync", "1x async", "10x sync", "10x async"], wrappers.values())
    print_table(["Input", "check, ms", f"eval of {ROWS} rows, ms"], commands)


if __name__ == "__main__":
    main()
