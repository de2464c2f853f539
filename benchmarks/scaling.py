"""How the gate's own time and memory grow, on real text and on text built to make a pattern backtrack."""

import contextlib
import time
import tracemalloc
from functools import partial

from benchmarks.workload import parser, print_table, sample
from clef_judge import ClefJudge, Gate, JudgeError
from clef_judge.testing import FakeJudge

HOSTILE = [
    *[
        "[",
        "[1",
        "[1] ",
        "[1]",
        "[a]",
        "[1](",
        "【",
        "`",
        "`a",
        "```\n",
        "<",
        "<a",
        "<|",
        " ",
        "\n",
        "\r",
        "a",
        "1",
    ],
    *[
        "1.",
        "1. ",
        ". ",
        "A. ",
        "a. B",
        "- ",
        "- a\n",
        "> ",
        "> - ",
        "#",
        "# a\n",
        "a:\n",
        "|",
        "|a|\n|-|\n",
        "*",
    ],
    *[
        '"',
        '" ',
        '"a ',
        "' ",
        " 'a",
        "“",
        "“a ",
        "‘a’b",
        "«",
        "「",
        "(",
        "(a. ",
        "…",
        '1" a',
        "。",
        "a,\n",
        "  - a\n",
    ],
    '"one two three four five" ',
    '"one ... two ... three ... four" ',
]


def work(question, evidence, draft):
    """All that a run computes: a rejection, a prune, and the wording of both requests."""
    judge = FakeJudge(script=[{"block.0": "contradicted"}])
    Gate(judge, release="unqualified", repair="prune").run(question=question, evidence=evidence, draft=draft)
    for case in judge.cases:
        with contextlib.suppress(JudgeError):
            WORDING.estimate_tokens(case)


WORDING = ClefJudge(url="http://127.0.0.1:9/never-called")


def seconds(call):
    def once():
        started = time.process_time()
        call()
        return time.process_time() - started

    return min(once() for _ in range(3))


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    options, table = parser(__doc__).parse_args(), []
    for scale in (1, 10, 100):
        rows = sample(options, 20 if scale < 100 else 3, scale)
        calls = [partial(work, *row) for row in rows]
        size = sum(len(row.answer) + sum(map(len, row.evidence)) for row in rows) / len(rows)
        took, peak = sum(map(seconds, calls)) / len(rows), sum(map(peak_bytes, calls)) / len(rows)
        table.append([f"{scale}x", f"{size:,.0f}", f"{took * 1000:.2f}", f"{peak / 1000:,.0f}"])
    print_table(["Input", "Characters", "CPU ms", "Peak kB"], table)

    found = []
    for unit in HOSTILE:
        texts = ["It is " + unit * (size // len(unit)) + " so." for size in (9_990, 99_900)]
        small, large = (
            seconds(partial(work, "?", [text, "one two three four five"], text)) for text in texts
        )
        found.append((large, large / small, unit))
    worst = sorted(found, reverse=True)[:5] + sorted(found, key=lambda entry: -entry[1])[:5]
    print_table(
        ["Repeated to 100,000 characters", "CPU ms", "Times that at 10,000"],
        [
            [f"`{unit!r}`", f"{took * 1000:.0f}", f"{growth:.1f}"]
            for took, growth, unit in dict.fromkeys(worst)
        ],
    )


if __name__ == "__main__":
    main()
