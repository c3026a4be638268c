"""An agent and a scripted model with a fixed delay, which count. Usage: python -m benchmarks.engines_mock MS"""

import asyncio
import json
import sys
from collections import Counter

from aiohttp import web

from benchmarks.engines_script import Script, flawed_answer
from benchmarks.mock import serve

# No tokenizer is at hand, and the same rule is applied to both engines.
_CHARS_PER_TOKEN = 4


def make_app(delay: float) -> web.Application:
    counts: Counter[str] = Counter()
    script = Script()

    async def agent(request: web.Request) -> web.Response:
        body = await request.json()
        counts["agent"] += 1
        await asyncio.sleep(delay)
        return web.json_response({"response": flawed_answer(body["message"])})

    async def model(request: web.Request) -> web.Response:
        body = await request.json()
        stage, text = script.reply(body)
        sent = sum(len(message["content"]) for message in body["messages"]) + len(json.dumps(body["response_format"]))
        usage = {"prompt_tokens": sent // _CHARS_PER_TOKEN, "completion_tokens": len(text) // _CHARS_PER_TOKEN}
        counts.update(usage, **{stage: 1, "calls": 1})
        await asyncio.sleep(delay)
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        return web.json_response({"choices": [choice], "usage": usage | {"total_tokens": sum(usage.values())}})

    async def take_counts(request: web.Request) -> web.Response:
        taken = dict(counts)
        counts.clear()
        return web.json_response(taken)

    app = web.Application()
    app.add_routes([web.post("/chat", agent), web.post("/v1/chat/completions", model), web.get("/calls", take_counts)])
    return app


if __name__ == "__main__":
    serve(make_app(float(sys.argv[1]) / 1000))
