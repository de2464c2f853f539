"""Stream a gated answer to a browser as server-sent events: progress first, then the text, then the outcome.

Needs no account: the LLM and the judge are simulated. In an application, use your chain and `ClefJudge()`.

    python examples/fastapi_streaming.py
    curl -N 'http://127.0.0.1:8000/ask?question=Who+can+return+items'
"""

import json
from collections.abc import AsyncIterator

import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda

from clef_judge import Gate
from clef_judge.testing import FakeJudge
from langchain_clef import ClefJudgeRunnable

retriever = RunnableLambda(lambda question: [Document("Members may return unopened items within 30 days.")])
llm = FakeListChatModel(
    responses=[
        "All customers can return any item [1].",
        "Members can return unopened items within 30 days [1].",
    ]
)
chain = ClefJudgeRunnable.from_llm(
    llm, retriever, gate=Gate(FakeJudge(reject="any item"), release="unqualified")
)

app = FastAPI()


@app.get("/ask")
async def ask(question: str) -> StreamingResponse:
    return StreamingResponse(events(question), media_type="text/event-stream")


async def events(question: str) -> AsyncIterator[str]:
    async for event in chain.astream_events(question):
        if event["event"] == "on_chat_model_stream":
            yield f"event: text\ndata: {json.dumps(event['data']['chunk'].text)}\n\n"
        elif event["event"] == "on_custom_event":
            yield f"event: {event['name']}\ndata: {json.dumps(event['data'])}\n\n"


if __name__ == "__main__":
    uvicorn.run(app)
