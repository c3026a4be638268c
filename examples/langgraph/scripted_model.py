"""Run a command beside a scripted model, so that this example needs no key.

    python scripted_model.py housecall run suite.yaml

It is a few fixed rules behind OpenAI's API, and no language model. A pass shows that the parts fit together, and says
nothing about how well a real model would answer or judge.
"""

import asyncio
import json
import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from aiohttp import web

Json = dict[str, Any]


def as_the_agent(messages: list[Json]) -> Iterator[Json]:
    """Looks up each order that the thread names when asked where it is. Otherwise recites the articles."""
    said = " ".join(message["content"] for message in messages if message["role"] == "user")
    orders = dict.fromkeys(re.findall(r"order (\d+)", said))
    if messages[-1]["role"] == "tool":
        text = " ".join(message["content"] for message in messages[-len(orders) :])
    elif orders and "where" in messages[-1]["content"].lower():
        for index, order in enumerate(orders):
            call = {"name": "order_status", "arguments": json.dumps({"order_id": order})}
            yield {"tool_calls": [{"index": index, "id": uuid.uuid4().hex, "type": "function", "function": call}]}
        return
    else:
        text = messages[0]["content"].partition("Articles:\n")[2] or "I do not know."
    for word in re.findall(r"\S+\s*", text):
        yield {"content": word}


def as_the_judge(prompt: str) -> Json:
    """Serves the `grounded` check alone: a statement passes if the context holds it word for word."""
    context = " ".join(re.findall(r"retrieved context\]\n(.*)", prompt))
    return {
        f"criterion_{number}": {"reason": "Scripted: compared word for word.", "passed": statement in context}
        for number, statement in re.findall(r"statement (\d+)\]\n(.*)", prompt)
    }


async def complete(request: web.Request) -> web.Response:
    body = await request.json()
    if body["model"] == "judge":
        message = {"role": "assistant", "content": json.dumps(as_the_judge(body["messages"][-1]["content"]))}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})
    deltas = list(as_the_agent(body["messages"]))
    choices = [{"index": 0, "delta": delta} for delta in ({"role": "assistant"}, *deltas)]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls" if "tool_calls" in deltas[0] else "stop"})
    head = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "model": "scripted"}
    events = [*(json.dumps(head | {"choices": [choice]}) for choice in choices), "[DONE]"]
    return web.Response(text="".join(f"data: {event}\n\n" for event in events), content_type="text/event-stream")


async def main(command: list[str]) -> int:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    print("The agent's model and the judge are scripted.", file=sys.stderr)
    env = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "SCRIPTED_BASE_URL": url}
    env["no_proxy"] = f"127.0.0.1,{env.get('no_proxy') or env.get('NO_PROXY', '')}"
    try:
        child = await asyncio.create_subprocess_exec(*command, env=env)
        with suppress(asyncio.CancelledError):  # Ctrl-C reaches the command too, which needs time to clean up
            await child.wait()
        return await child.wait()
    except FileNotFoundError:
        print(f"There is no command {command[0]}. Activate the environment that has it.", file=sys.stderr)
        return 2
    finally:
        await runner.cleanup()


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])) if sys.argv[1:] else __doc__)
