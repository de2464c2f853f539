"""Many queries through the real wrappers while the simulated judge and the store fail at random.

Queries and faults follow from the seed. Which runs meet a store outage or a cancellation depends on timing.
"""

import argparse
import asyncio
import gc
import logging
import os
import random
import re
import sys
import threading
from collections import Counter
from contextlib import contextmanager

from benchmarks import apps
from benchmarks.workload import Row
from clef_judge import ClefJudge, Gate
from clef_judge.store import Store
from clef_judge.testing import Fault, SystemOneServer
from tests.bridge import eventually
from tests.store.relay import Relay

WAVE = 50
FILLER = "The depot sorts parcels through the night and sends them on by road. " * 200
FAULTS = {
    "reset": Fault.reset(),
    "stall": Fault.stall(),
    "drip": Fault.drip(),
    "huge body": Fault.endless(),
    "529": Fault.error(529, 5012),
    "half a body": Fault.half_json(),
    "missing answer": Fault.edit(lambda reply: reply["answers"].popitem()),
    "nan": Fault.edit(
        lambda reply: reply["answers"]["block.0"]["probabilities"].update(supported=float("nan"))
    ),
}


class Soak:
    """Run N's first draft is wrong if N % 3 == 0, and so is its repair if N % 6 == 0."""

    def __init__(self, seed):
        self.seed = seed
        self.script = apps.Script(
            self.row, lambda n: self.draft(n, wrong=n % 6 == 0, lead="On reflection, order")
        )
        self.attempts, self.faults, self.results = Counter(), Counter(), Counter()
        self.judged, self.outcomes, self.violations = set(), [], []

    @staticmethod
    def draft(number, wrong, lead="Order"):
        return f"{lead} {number} is {'WRONG' if wrong else 'shipped'}."

    def row(self, number):
        evidence = [f"The order numbered {number} is shipped.", *([FILLER] if number % 7 == 0 else [])]
        return Row("Where is my order?", evidence, self.draft(number, wrong=number % 3 == 0))

    def fault(self, request):
        """Also notes each draft that got a whole, honest verdict."""
        state = request.json()["state"]
        number, draft = int(re.search(r"> Q(\d+): ", state)[1]), re.search(r"\nANSWER\n> (.*)", state)[1]
        if f"numbered {number} is" not in state or f" {number} is" not in draft:
            self.violations.append(f"run {number} was judged on another run's draft or evidence")
        self.attempts[number] += 1
        rng = random.Random(f"{self.seed}/{number}/{self.attempts[number]}")
        if number // WAVE % 10 == 3 and rng.random() < 0.7:
            name, fault = "429 storm", Fault.rate_limit(0)
        elif number % 7 == 0 and rng.random() < 0.3:
            name, fault = "truncation", Fault.truncate(2048)
        elif rng.random() < 0.15:
            name, fault = rng.choice(list(FAULTS.items()))
        else:
            self.judged.add(draft)
            return None
        self.faults[name] += 1
        return fault

    async def query(self, interfaces, number):
        rng = random.Random(f"{self.seed}/{number}")
        app, question, style = rng.choice(interfaces), self.script.question(number), rng.random()
        try:
            if style < 0.4:
                text = await asyncio.to_thread(app.ask, question)
            else:
                async with asyncio.timeout(rng.uniform(0, 0.5) if style > 0.9 else None):
                    text = await app.aask(question)
        except TimeoutError:
            self.results["cancelled"] += 1
            return None
        expected = self.script.repair(number) if number % 3 == 0 else self.row(number).answer
        if text.startswith("NOTICE"):
            if text == "NOTICE abstained" and number % 6:
                self.violations.append(f"run {number} got another run's rejection")
            self.results[text.removeprefix("NOTICE ")] += 1
            return None
        if text != expected or "WRONG" in text or text not in self.judged:
            self.violations.append(f"run {number} released {text!r} unverified")
        self.results["released"] += 1
        return text

    async def wave(self, interfaces, store, relay, first):
        queries = asyncio.gather(*(self.query(interfaces, number) for number in range(first, first + WAVE)))
        if first // WAVE % 10 == 1:
            relay.state = "down"
            self.faults["store outage"] += 1
            while not queries.done() and sum(o.reason == "store_failed" for o in self.outcomes) < 10:
                await asyncio.wait([queries], timeout=0.01)
            relay.state = "up"
        served = set(await queries) - {None}
        ids = {outcome.answer: outcome.run_id for outcome in self.outcomes}
        self.violations += [f"{text!r} is not on record" for text in served if not store.get(ids[text])]
        self.results.update(f"error: {o.reason}" for o in self.outcomes if o.status == "error")
        for kept in (self.attempts, self.judged, self.outcomes):
            kept.clear()

    def run(self, queries, postgres_url):
        """Returns the interpreter's allocated blocks after each wave."""
        blocks, threads = [], threading.active_count()
        with (
            SystemOneServer(reject=["WRONG"], faults=self.fault, keep=0) as server,
            Relay(postgres_url) as relay,
            Store(relay.url, timeout=2) as store,
            _quiet(),
        ):
            judge = ClefJudge(url=server.url, timeout=1)
            options = {
                "notice": lambda outcome: f"NOTICE {outcome.status}",
                "on_outcome": self.outcomes.append,
            }
            gate = Gate(judge, release="unqualified", store=store, **options)
            interfaces = [build(self.script, gate) for build in (apps.core, *apps.WRAPPERS)]

            async def waves():
                for first in range(0, queries, WAVE):
                    await self.wave(interfaces, store, relay, first)
                    gc.collect()
                    blocks.append(sys.getallocatedblocks())
                await asyncio.sleep(0.5)
                return len(asyncio.all_tasks()) - 1

            tasks = asyncio.run(waves())
            judge.client.close()
            eventually(lambda: not server.connections_open)
            connections = server.connections_open
        gc.collect()
        eventually(lambda: threading.active_count() <= threads)
        leaked = {"tasks": tasks, "connections": connections, "threads": threading.active_count() - threads}
        self.violations += [f"{count} leaked {name}" for name, count in leaked.items() if count > 0]
        return blocks


@contextmanager
def _quiet():
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--queries", type=int, default=10_000)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--postgres", default=os.environ.get("CLEF_TEST_POSTGRES_URL"))
    options = arguments.parse_args()
    if not options.postgres:
        arguments.error("Give --postgres URL, or first run: source .ci/postgres.sh")
    soak = Soak(options.seed)
    blocks = soak.run(options.queries, options.postgres)
    print("Faults:", dict(soak.faults.most_common()), "\nResults:", dict(soak.results.most_common()))
    print(
        "Allocated blocks after each fifth:", [f"{blocks[len(blocks) * n // 5 - 1]:,}" for n in range(1, 6)]
    )
    print("Violations:", soak.violations or "none")
    sys.exit(bool(soak.violations))


if __name__ == "__main__":
    main()
