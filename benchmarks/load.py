"""Many runs at once against a simulated judge that takes 300 ms, and the cost of importing."""

import asyncio
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.judge_server import judge_server
from benchmarks.workload import parser, print_table, sample
from clef_judge import ClefJudge, Gate


def with_tasks(gate, runs):
    async def together():
        return await asyncio.gather(*(gate.arun(**run) for run in runs))

    return asyncio.run(together())


def with_threads(gate, runs):
    with ThreadPoolExecutor(len(runs)) as pool:
        return list(pool.map(lambda run: gate.run(**run), runs))


def seconds_for(style, url, runs):
    gate = Gate(ClefJudge(url=url), release="unqualified")  # New, so that opening connections is counted.
    started = time.perf_counter()
    outcomes = style(gate, runs)
    elapsed = time.perf_counter() - started
    if failed := [outcome.reason for outcome in outcomes if outcome.status != "released"]:
        raise SystemExit(f"{len(failed)} runs were not released: {set(failed)}")
    return elapsed


def import_seconds(statement):
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def main():
    rows = sample(parser(__doc__).parse_args(), 50)
    runs = [{"question": row.question, "evidence": row.evidence, "draft": row.answer} for row in rows] * 20
    table = []
    with judge_server(0.3) as url:
        seconds_for(with_tasks, url, runs[:50])
        for style in (with_tasks, with_threads):
            one, *many = (
                statistics.median(seconds_for(style, url, runs[:n]) for _ in range(3)) for n in (1, 64, 1000)
            )
            table.append([style.__name__, f"{one:.2f} s", *(f"{s:.2f} s ({s / one:.1f}x)" for s in many)])
    print_table(["Style", "1 run", "64 at once", "1,000 at once"], table)

    statements = ["import httpx, pydantic", "from clef_judge import Gate, ClefJudge"]
    base, ours = map(
        statistics.median, zip(*[map(import_seconds, statements) for _ in range(15)], strict=True)
    )
    print_table(
        [*statements, "Ratio"], [[f"{base * 1000:.0f} ms", f"{ours * 1000:.0f} ms", f"{ours / base:.2f}"]]
    )


if __name__ == "__main__":
    main()
