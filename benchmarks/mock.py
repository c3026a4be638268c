"""An agent and a scripted judge with a fixed delay, which count their calls. Usage: python -m benchmarks.mock MS"""

import asyncio
import json
import socket
import sys
from collections import Counter
from typing import Any

from aiohttp import web

_REASON = "It asks which order it is."


def _passing(asked: dict[str, Any]) -> str:
    """A pass, in the form that Housecall, Inspect or promptfoo asks for."""
    if schema := (asked.get("response_format") or {}).get("json_schema"):
        return json.dumps({key: {"reason": _REASON, "passed": True} for key in schema["schema"]["properties"]})
    if "GRADE:" in str(asked["messages"]):
        return f"{_REASON}\nGRADE: C"
    return json.dumps({"reason": _REASON, "pass": True, "score": 1})


def make_app(delay: float) -> web.Application:
    calls: Counter[str] = Counter()

    async def agent(request: web.Request) -> web.Response:
        body = await request.json()
        calls["agent"] += 1
        await asyncio.sleep(delay)
        return web.json_response({"response": f"Sorry to hear that: {body['message']} Which order is it?"})

    async def judge(request: web.Request) -> web.Response:
        asked = await request.json()
        calls["judge"] += 1
        await asyncio.sleep(delay)
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": _passing(asked)}}
        usage = {"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220}
        return web.json_response({"model": asked["model"], "choices": [choice], "usage": usage})

    async def take_counts(request: web.Request) -> web.Response:
        counts = dict(calls)
        calls.clear()
        return web.json_response(counts)

    app = web.Application()
    app.add_routes([web.post("/chat", agent), web.post("/v1/chat/completions", judge), web.get("/calls", take_counts)])
    return app


def serve(app: web.Application) -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, backlog=1024, access_log=None, print=None)


if __name__ == "__main__":
    serve(make_app(float(sys.argv[1]) / 1000))
