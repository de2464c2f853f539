"""Compare round trips, latency and characters sent with other checks. All models are simulated."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import sentencex

from benchmarks.workload import parser, print_table, sample
from clef_judge.testing import Fault, SystemOneServer

ENVIRONMENTS = {
    "ragas": ["ragas==0.4.3", "langchain-community<0.4.2"],
    "deepeval": ["deepeval==4.3.1"],
    "llama_index": ["llama-index-core==0.14.26", "llama-index-llms-openai"],
}
CHECKERS = {
    "clef_judge": None,
    "ragas": "ragas",
    "deepeval": "deepeval",
    "deepeval_without_reason": "deepeval",
    "llama_index": "llama_index",
}
NO_TELEMETRY = {
    "RAGAS_DO_NOT_TRACK": "true",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def interpreter(name, folder):
    if name is None:
        return sys.executable
    python, ready = folder.absolute() / name / "bin/python", folder / name / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *ENVIRONMENTS[name]], check=True)
        ready.touch()
    return python


def chat_reply(request, row):
    """What an LLM that finds everything supported would say, with each sentence as one claim."""
    claims = [sentence.strip() for sentence in sentencex.segment("en", row.answer) if sentence.strip()]
    wanted = request.get("response_format", {}).get("json_schema", {}).get("name", "")
    prompt = json.dumps(request["messages"])
    if "NLIStatementOutput" in prompt:
        said = {"statements": [{"statement": claim, "reason": "Stated.", "verdict": 1} for claim in claims]}
    elif "StatementGeneratorOutput" in prompt:
        said = {"statements": claims}
    else:
        said = {
            "Truths": {"truths": row.evidence},
            "Claims": {"claims": claims},
            "Verdicts": {"verdicts": [{"verdict": "yes"}] * len(claims)},
            "FaithfulnessScoreReason": {"reason": "All stated."},
        }.get(wanted)
    message = {"role": "assistant", "content": json.dumps(said) if said else "YES"}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    reply = {"id": "0", "object": "chat.completion", "created": 0, "model": request["model"]}
    return Fault.reply(json.dumps(reply | {"choices": choices, "usage": usage}).encode())


def characters(request):
    """Those of the whole JSON body, and those of its user messages alone, without system prompt or schema."""
    contents = [message["content"] for message in request.get("messages", []) if message["role"] == "user"]
    said = sum(len(c) if isinstance(c, str) else sum(len(part["text"]) for part in c) for c in contents)
    return len(json.dumps(request, ensure_ascii=False, separators=(",", ":"))), said


def measure(name, python, rows, latency):
    arrivals, results, current = [], [], []

    def respond(request):
        arrivals.append(time.monotonic())
        return chat_reply(request.json(), current[-1]) if "chat" in request.path else None

    with SystemOneServer(latency=latency, faults=respond) as server, tempfile.TemporaryDirectory() as folder:
        command = [
            python,
            Path(__file__).with_name("checker.py"),
            name,
            server.url.removesuffix("/systemone"),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | NO_TELEMETRY, cwd=folder, **pipes) as process:
            for row in [rows[0], *rows]:
                current.append(row)
                arrivals.clear()
                server.requests.clear()
                print(json.dumps(row), file=process.stdin, flush=True)
                seconds = float(process.stdout.readline())
                trips = 1 + sum(later - earlier >= latency for earlier, later in pairwise(arrivals))
                sizes = [characters(sent.json()) for sent in server.requests]
                results.append((trips, seconds, *map(sum, zip(*sizes, strict=True))))
    trips, seconds, sent, said = zip(*results[1:], strict=True)  # The first call warms up.
    return statistics.median(trips), statistics.median(seconds), statistics.mean(sent), statistics.mean(said)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--latency", type=float, default=0.3)
    arguments.add_argument("--rows", type=int, default=30)
    arguments.add_argument("--environments", type=Path, default=Path(".venv-peers"))
    options = arguments.parse_args()
    rows = sample(options, options.rows)
    size = statistics.mean(len(row.question) + len(row.answer) + sum(map(len, row.evidence)) for row in rows)
    print(f"{len(rows)} answers of {size:,.0f} characters with their evidence; {options.latency} s a call\n")
    found = {
        name: measure(name, interpreter(environment, options.environments), rows, options.latency)
        for name, environment in CHECKERS.items()
    }
    _, ours, our_size, _ = found["clef_judge"]
    table = []
    for name, (trips, seconds, *sizes) in found.items():
        cells = [f"{size:,.0f} ({our_size / size:.2f})" if size else "" for size in sizes]
        table.append([name, f"{trips:g}", f"{seconds * 1000:.0f} ({ours / seconds:.3f})", *cells])
    print("In brackets, ours as a share of theirs.\n")
    print_table(
        ["Check", "Sequential round trips", "Median ms", "Characters sent", "In user messages"], table
    )


if __name__ == "__main__":
    main()
