"""What a store adds to a run, on real RAGTruth QA answers. Use a scratch database: it leaves runs there."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from workload import parser, print_table, sample

from clef_judge import Budget, Gate
from clef_judge._budget import RateLimit
from clef_judge.testing import FakeJudge


class MeteredJudge(FakeJudge):
    """Like a hosted judge, it has a rate limit and is billed less than it reserves."""

    rate_limit = RateLimit("benchmark", 300)

    def assess(self, case, meter):
        spend = meter.spend
        meter.spend = lambda tokens, step, used: spend(2 * tokens, step, used)
        return super().assess(case, meter)


def timed(gate, row):
    started = time.perf_counter()
    outcome = gate.run(question=row.question, evidence=row.evidence, draft=row.answer)
    assert outcome.status == "released", outcome.reason
    return (time.perf_counter() - started) * 1000


def measure(gate, rows):
    timed(gate, rows[0])
    times = [timed(gate, row) for row in rows]
    started = time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: timed(gate, row), rows))
    per_second = len(rows) / (time.perf_counter() - started)
    return (
        f"{statistics.median(times):.1f}",
        f"{statistics.quantiles(times, n=20)[-1]:.1f}",
        f"{per_second:.0f}",
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--postgres", metavar="URL", help="also measure this PostgreSQL database")
    options = arguments.parse_args()
    rows = sample(options, 140)  # Each is run twice, which stays under the rate limit.
    table = [("none", "nothing", *measure(Gate(FakeJudge(), release="unqualified"), rows))]
    with tempfile.TemporaryDirectory() as folder:
        for name, url in {"SQLite": f"sqlite:///{folder}/runs.db", "PostgreSQL": options.postgres}.items():
            if url:
                recording = Gate(FakeJudge(), release="unqualified", store=url)
                table.append((name, "record", *measure(recording, rows)))
                judge, budget = MeteredJudge(tokens=1000), Budget(tokens=10**12, name="benchmark")
                metered = Gate(judge, release="unqualified", store=url, budget=budget)
                table.append((name, "record, budget, rate limit", *measure(metered, rows)))
    print_table(("Store", "Keeps", "Median ms", "p95 ms", "Runs a second, 8 threads"), table)


if __name__ == "__main__":
    main()
