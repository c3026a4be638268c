"""A scripted model for coding agents: chat completions, Responses and Anthropic messages, streamed, on loopback.

script = replies({"Make a note": [Write("note.txt", "hi"), Use("lookup", {"id": 7}), Say("Done.")]})
with StreamingModel(script) as model:
    run_an_agent(model=MODELS["codex"], env=model.env)

A script takes a Request and returns one step. `replies` plays the steps of the key that the latest prompt holds, and
keeps no state, so trials may run side by side. If a script raises, so does leaving the `with` block.
"""

import asyncio
import json
import shlex
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from tests.runner.integrations.coding_agents import wire_formats
from tests.support.threaded import ThreadedServer

KEY = "dummy-key-0123456789"
MODELS = dict.fromkeys(["opencode", "pi", "codex", "goose"], "scripted/m") | {"claude-code": "anthropic/scripted"}


@dataclass
class Say:
    text: str


@dataclass
class Use:
    """Call a tool by its bare name, whatever prefix the agent gave it."""

    tool: str
    args: dict = field(default_factory=dict)


@dataclass
class Shell:
    command: str


@dataclass
class Write:
    """With the agent's own tool for it or, where it has none, its shell."""

    path: str
    text: str


@dataclass
class Refuse:
    status: int
    message: str = "Refused by the script"


class Hang:
    """Take the request, and never answer."""


@dataclass
class Request:
    path: str
    headers: Any
    body: dict
    wire: Any

    @property
    def messages(self):
        """Each as (role, text), where the role is system, user, assistant, call or result."""
        return list(self.wire.messages(self.body))

    @property
    def tools(self):
        """The names of the tools on offer. One in a namespace is namespace.name."""
        return list(self.wire.tools(self.body))

    @property
    def results(self):
        return [text for role, text in self.messages if role == "result"]

    def call_for(self, step):
        """The tool's name and arguments, as this agent wants them."""
        match step, self.tools:
            case Write(path, text), tools if "Write" in tools:
                return "Write", {"file_path": path, "content": text}
            case Write(path, text), tools if "write" in tools:
                return "write", {"filePath" if "glob" in tools else "path": path, "content": text}
            case Write(path, text), _:
                path, text = shlex.quote(path), shlex.quote(text)
                return self.call_for(Shell(f'mkdir -p "$(dirname {path})" && printf %s {text} > {path}'))
            case Shell(command), tools if "exec_command" in tools:
                return "exec_command", {"cmd": command, "login": False, "yield_time_ms": 30_000}
            case Shell(command), tools:
                return next(name for name in ("Bash", "bash", "developer__shell") if name in tools), {
                    "command": command
                }
        names = [name for name in self.tools if name == step.tool or name.endswith((f"_{step.tool}", f".{step.tool}"))]
        assert names, f"the agent offers no tool {step.tool}, only {self.tools}"
        return min(names, key=len), step.args


def replies(steps_by_prompt):
    """A script. A step may also be a function that takes the Request, and returns a step."""

    def script(request):
        made = 0
        for role, text in reversed(request.messages):
            made += role == "call"
            for key, steps in steps_by_prompt.items():
                if role == "user" and key in text:
                    return steps[made](request) if callable(steps[made]) else steps[made]
        raise AssertionError(f"no prompt holds any of {list(steps_by_prompt)}")

    return script


class StreamingModel(ThreadedServer):
    """Each reply counts 100 tokens in, 30 of them from the cache, and 20 out."""

    def __init__(self, script=lambda request: Say("Done.")):
        self.script = script
        self.requests = []
        self._failures = []

    @property
    def env(self):
        urls = {"SCRIPTED_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}
        return urls | {"SCRIPTED_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}

    def routes(self, router):
        for path in wire_formats.BY_PATH:
            router.add_post(path, self._reply)

    def __exit__(self, *exception):
        super().__exit__(*exception)
        if self._failures:
            raise self._failures[0]

    async def _reply(self, http):
        request = Request(http.path, http.headers, await http.json(), wire_formats.BY_PATH[http.path])
        self.requests.append(request)
        try:
            step = self.script(request)
            call = None if isinstance(step, Say | Refuse | Hang) else request.call_for(step)
        except Exception as error:
            self._failures.append(error)
            step = Refuse(400, f"The script failed: {error!r}")
        while isinstance(step, Hang) and http.transport:
            await asyncio.sleep(0.1)
        if isinstance(step, Hang):
            return web.Response()
        if isinstance(step, Refuse):
            kind = "authentication_error" if step.status == 401 else "invalid_request_error"
            error = {"type": "error", "error": {"type": kind, "message": step.message}}
            return web.json_response(error, status=step.status)
        number = len(self.requests)
        events = request.wire.call(number, *call) if call else request.wire.say(number, step.text)
        return web.Response(text="".join(map(_frame, events)), content_type="text/event-stream")


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
