import asyncio
import gc
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

from clef_judge import ClefClient, Noul
from clef_judge.testing import Fault, SystemOneServer
from tests.bridge import eventually

ASK = {"q": Noul("Is it so?")}


def test_a_connection_is_reused_and_closed_with_the_client(server):
    with ClefClient(url=server.url) as client:
        for _ in range(5):
            client.decide("x", ASK)
    assert server.connections_opened == 1
    assert eventually(lambda: server.connections_open == 0)


def test_a_forgotten_client_closes_its_connections(server):
    ClefClient(url=server.url).decide("x", ASK)
    gc.collect()
    assert eventually(lambda: server.connections_open == 0)


def test_one_client_survives_several_event_loops_and_leaves_nothing_open(server):
    client = ClefClient(url=server.url)

    async def thrice():
        return [await client.adecide("x", ASK) for _ in range(3)]

    with ThreadPoolExecutor(2) as pool:
        assert [len(done) for done in pool.map(lambda _: asyncio.run(thrice()), range(6))] == [3] * 6
    assert server.connections_opened == 6
    assert eventually(lambda: server.connections_open == 0)


def test_calls_in_flight_are_bounded_and_each_gets_its_own_answer():
    expected = [n / 200 for n in range(200)]
    with SystemOneServer(latency=0.01, answer=lambda state, name, question: float(state)) as server:
        client = ClefClient(url=server.url, max_concurrency=8)

        async def together():
            return await asyncio.gather(*(client.adecide(str(p), ASK) for p in expected))

        assert [decision.nouls["q"].noul for decision in asyncio.run(together())] == expected
        with ThreadPoolExecutor(32) as pool:
            assert list(pool.map(lambda p: client.decide(str(p), ASK).nouls["q"].noul, expected)) == expected
        assert 1 < server.most_in_flight <= 8
        assert server.connections_opened <= 16


async def test_cancelling_a_call_frees_its_slot_and_drops_its_connection(server):
    client = ClefClient(url=server.url, max_concurrency=1)
    server.fail_next(Fault.stall())
    task = asyncio.create_task(client.adecide("x", ASK))
    assert await asyncio.to_thread(eventually, lambda: server.requests)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await asyncio.to_thread(eventually, lambda: server.connections_open == 0)
    assert (await client.adecide("x", ASK)).answers


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_opens_its_own_connection(server):
    client = ClefClient(url=server.url)
    client.decide("x", ASK)
    child = multiprocessing.get_context("fork").Process(target=client.decide, args=("x", ASK))
    child.start()
    child.join()
    client.decide("x", ASK)
    assert (child.exitcode, server.connections_opened) == (0, 2)
