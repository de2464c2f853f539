"""One of the processes of test_processes.py. It prints each finished run's id and reason."""

import json
import sys

from clef_judge import Budget, ClefJudge, Gate

store, server, name, options = sys.argv[1:]
options = json.loads(options)
judge = ClefJudge(url=server, requests_per_minute=options.get("per_minute"), retries=0, timeout=300)
budget = Budget(tokens=options["tokens"])
print("ready", flush=True)
sys.stdin.readline()

gate = Gate(judge, release="unqualified", store=store, budget=budget, deadline=options.get("deadline", 300))
for number in range(options["runs"]):
    outcome = gate.run(question=f"{name} {number:03}", evidence=["It is blue."], draft="It is blue.")
    print(outcome.run_id, outcome.reason, flush=True)
