"""Differently shaped FastAPI agents. A test copies this file into its project, and names one in SHAPE."""

import json
import os
import time
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.security import APIKeyHeader
from pydantic import BaseModel

SHAPE, LOG = os.environ["SHAPE"], Path(os.environ["LOG"])
app = FastAPI()


@app.middleware("http")
async def log(request, call_next):
    with LOG.open("a") as file:
        file.write(f"{request.method} {request.url.path}\n")
    return await call_next(request)


class Turn(BaseModel):
    role: str
    content: str


class Chat(BaseModel, extra="forbid"):
    message: str
    history: list[Turn] = []


class Reply(BaseModel):
    response: str
    events: list[dict] = []


class Question(BaseModel, extra="forbid"):
    question: str
    thread_id: UUID
    language: Literal["en", "fr"]


class Answer(BaseModel):
    answer_id: str
    answer: str
    sources: list[str]


class Wrapped(BaseModel):
    data: Answer


class Completion(BaseModel):
    model: str
    messages: list[Turn]


class Prompt(BaseModel, extra="forbid"):
    prompt: str


if SHAPE == "history":

    @app.post("/chat")
    def chat(body: Chat) -> Reply:
        while body.message == "wait" and not LOG.with_suffix(".go").exists():
            time.sleep(0.02)
        return Reply(response=f"turn {len(body.history) // 2 + 1}: {body.message}")

    @app.post("/chat/feedback")
    def feedback(body: Chat):
        return {}


if SHAPE == "threads":
    threads = {}

    @app.post("/api/ask")
    def ask(body: Question, key: Annotated[str, Depends(APIKeyHeader(name="X-Key"))]) -> Wrapped:
        if key != "the-agents-own-key":
            raise HTTPException(401)
        threads[body.thread_id] = threads.get(body.thread_id, 0) + 1
        answer = f"turn {threads[body.thread_id]}: {body.question}"
        return Wrapped(data=Answer(answer_id="a1", answer=answer, sources=["the manual"]))


if SHAPE == "openai":

    @app.get("/v1/models")
    def models():
        return {"data": [{"id": "shop-bot"}]}

    @app.post("/v1/chat/completions")
    def complete(body: Completion):
        if body.model != "shop-bot":
            raise HTTPException(404)
        content = f"turn {len(body.messages) // 2 + 1}: {body.messages[-1].content}"
        return {"choices": [{"message": {"role": "assistant", "content": content}}]}


if SHAPE == "undeclared":

    @app.post("/generate")
    def generate(body: Prompt):
        return {"text": body.prompt, "result": {"message": f"re: {body.prompt}"}}


if SHAPE == "stream":

    @app.post("/agent")
    def stream(body: Prompt):
        events = (f"event: piece\ndata: {json.dumps({'text': piece})}\n\n" for piece in ("re: ", body.prompt))
        return StreamingResponse(events, media_type="text/event-stream")
