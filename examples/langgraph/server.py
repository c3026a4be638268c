"""The agent behind FastAPI. It knows nothing of Housecall: its events are LangGraph's own, passed on as SSE."""

import json
import os
import secrets
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.encoders import jsonable_encoder
from fastapi.responses import StreamingResponse
from graph import graph
from pydantic import BaseModel

TOKEN = os.environ["AGENT_TOKEN"]

app = FastAPI()


class Question(BaseModel):
    thread_id: str
    text: str


def signed_in(authorization: Annotated[str, Header()] = "") -> None:
    if not secrets.compare_digest(authorization.encode(), f"Bearer {TOKEN}".encode()):
        raise HTTPException(401, "wrong token")


@app.get("/health")
def health() -> dict[str, bool]:
    return {"ok": True}


@app.post("/chat/stream", dependencies=[Depends(signed_in)])
def chat(question: Question) -> StreamingResponse:
    return StreamingResponse(_events(question), media_type="text/event-stream")


async def _events(question: Question) -> AsyncIterator[str]:
    run = graph.astream(
        {"messages": [("user", question.text)]},
        {"configurable": {"thread_id": question.thread_id}},
        stream_mode=["messages", "updates"],
    )
    try:
        async for mode, data in run:
            if mode == "updates":
                for node, update in data.items():
                    yield _event("update", {"node": node, **update})
            elif data[1]["langgraph_node"] == "answer":
                yield _event("token", {"content": data[0].text})
    except Exception as error:
        yield _event("error", {"message": f"{type(error).__name__}: {error}"})
    else:
        yield _event("end", {})


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {json.dumps(jsonable_encoder(data))}\n\n"
