import base64
import struct
import zlib
from types import MappingProxyType

import httpx
import pytest

from clef_judge import Choice, ClefClient, InputError, Noul, Score
from clef_judge.testing import SystemOneServer

ASK = {"q": Noul("Is it so?")}


def png(width=1, height=1, padding=0):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + bytes(64 + padding)


async def test_all_three_question_types_on_json_state():
    questions = {
        "urgent": Noul("Is it urgent?", {"true": "today"}),
        "team": Choice({"ask": "Which team?"}, MappingProxyType({"billing": None, "tech": "faults"})),
        "severity": Score("How severe?", ["low", "mid", "high"]),
    }
    answers = {"urgent": 0.8, "team": "tech", "severity": "2"}
    with SystemOneServer(answer=lambda state, name, question: answers[name]) as server:
        async with ClefClient(url=server.url) as client:
            decision = await client.adecide({"ticket": "다리"}, questions)
    assert (decision.nouls["urgent"].noul, decision.choices["team"].choice) == (0.8, "tech")
    assert decision.scores["severity"].probabilities == (0.01, 0, 0.99)
    assert decision.scores["severity"].score == 1.98
    assert "다리".encode() in server.requests[0].body, "escapes would inflate the server's size estimate"


def test_images_are_sent_as_data_urls(server, tmp_path):
    (tmp_path / "a.png").write_bytes(png())
    url = "data:image/png;base64," + base64.b64encode(png()).decode()
    ClefClient(url=server.url).decide("Look.", ASK, images=[png(), tmp_path / "a.png", url])
    assert server.requests[0].json()["images"] == [url] * 3


def test_bare_images_drop_the_prefix(server):
    with pytest.raises(Exception, match="HTTP 422"):  # Workers AI refuses what Ollama requires.
        ClefClient(url=server.url, bare_images=True).decide("Look.", ASK, images=[png()])
    assert server.requests[0].json()["images"] == [base64.b64encode(png()).decode()]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Noul(" "),
        lambda: Noul(None),
        lambda: Noul("?", {"yes": "x"}),
        lambda: Choice("?", {"only": None}),
        lambda: Choice("?", ["a", "b"]),
        lambda: Choice("?", {"": None, "b": None}),
        lambda: Choice("?", dict.fromkeys(map(str, range(256)))),
        lambda: Score("?", ["one"]),
        lambda: Score("?", "low"),
        lambda: Score("?", list("abcdefghijk")),
    ],
)
def test_a_question_past_the_limits_cannot_be_built(build):
    with pytest.raises(InputError):
        build()


REFUSED = {
    "no questions": {"questions": {}},
    "65 questions": {"questions": {f"q{n}": ASK["q"] for n in range(65)}},
    "a colon in an id": {"questions": {"a:b": ASK["q"]}},
    "a newline after an id": {"questions": {"a\n": ASK["q"]}},
    "a long id": {"questions": {"a" * 101: ASK["q"]}},
    "an untyped question": {"questions": {"q": "Is it so?"}},
    "no state": {"state": None},
    "state that is not JSON": {"state": {"a": object()}},
    "a lone surrogate": {"state": "\ud800"},
    "a 13 MiB body": {"state": "x" * 13 * 2**20},
    "five images": {"images": [png()] * 5},
    "a remote image": {"images": ["https://example.com/a.png"]},
    "a GIF": {"images": [b"GIF89a" + bytes(64)]},
    "a cut JPEG": {"images": [b"\xff\xd8\xff\xe0"]},
    "too many pixels": {"images": [png(4001, 4000)]},
    "a 4 MiB image": {"images": [png(padding=4 * 2**20)]},
    "8 MiB of images": {"images": [png(padding=3 * 2**20)] * 3},
}


@pytest.mark.parametrize("given", REFUSED.values(), ids=REFUSED)
def test_a_request_past_the_limits_is_not_sent(server, given):
    with pytest.raises(InputError):
        ClefClient(url=server.url).decide(**{"state": "x", "questions": ASK} | given)
    assert not server.requests


@pytest.mark.parametrize(
    ("change", "status", "code"),
    [
        ({}, 200, None),
        ({"options": {}}, 422, 3030),
        ({"questions": {"q": {"type": "boolean", "instructions": "?"}}}, 400, 5006),
        ({"questions": {"q": {"type": "score", "instructions": "?", "criteria": ["one"]}}}, 422, 3030),
        ({"state": "word " * 70_000}, 422, 3030),
    ],
)
def test_the_loopback_server_enforces_the_limits(server, change, status, code):
    body = {"model": "clef", "state": "x", "questions": {"q": {"type": "noul", "instructions": "?"}}} | change
    reply = httpx.post(server.url, json=body)
    assert (reply.status_code, reply.json().get("errors", [{}])[0].get("code")) == (status, code)
