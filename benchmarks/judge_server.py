"""A simulated judge in a process of its own, so that its work is not counted as the client's."""

import json
import subprocess
import sys
from contextlib import contextmanager
from functools import cache

import httpx

from clef_judge.testing import Fault, SystemOneServer

WINDOW = 65_536


@contextmanager
def judge_server(latency=0.0):
    """Yields the address of a server that passes everything, and answers a body it has seen from memory."""
    command = [sys.executable, "-m", "benchmarks.judge_server", str(latency)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield json.loads(process.stdout.readline())


if __name__ == "__main__":
    with SystemOneServer(keep=0) as model, httpx.Client() as client:
        recall = cache(lambda body: Fault.reply(client.post(model.url, content=body).content))
        with SystemOneServer(
            latency=float(sys.argv[1]), faults=lambda sent: recall(sent.body), keep=0
        ) as server:
            print(json.dumps(server.url), flush=True)
            sys.stdin.read()
