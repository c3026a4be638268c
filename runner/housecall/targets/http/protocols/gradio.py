"""A Gradio app, through its HTTP API. A ChatInterface keeps the conversation in the session."""

import uuid
from typing import Any
from urllib.parse import quote

from housecall.protocol.templates import first_at
from housecall.targets.base import AgentError, AgentOutOfReach
from housecall.targets.content import split_content
from housecall.targets.envelope import reported_error
from housecall.targets.http.frames import Frame
from housecall.targets.http.protocols.adapter import Adapter, Document, Get
from housecall.targets.http.reply import Reply

_PREFIX = "/gradio_api"
_TEXT_BOXES = ("textbox", "multimodaltextbox")


def _component(described: Any) -> str:
    return str(first_at(described, ("component",))).lower()


class _NoSuchEvent(AgentError):
    pass


class GradioReply(Reply):
    """`document` is the list of the function's outputs."""

    place = 0  # of the output that has the answer
    is_a_chat = False  # that output is the whole conversation

    def read_event(self, frame: Frame) -> None:
        if frame.sse_name == "error":
            said = frame.data.get("error") if isinstance(frame.data, dict) else frame.data
            if isinstance(said, str) and said.startswith(
                ("404: Not Found", "404: Session not found", "Session not found")
            ):
                raise _NoSuchEvent(f"The agent reported an error: {said}")
            raise reported_error(said if said and said != "null" else "its function failed. Its own log says why")
        if frame.sse_name == "generating":
            self.note_first_token()
        elif frame.sse_name == "complete":
            self.document, self.done = frame.data, True
            self._read_output(frame.data[self.place])

    def _read_output(self, value: Any) -> None:
        messages = value if isinstance(value, list) else [value]
        if self.is_a_chat and messages and isinstance(messages[-1], list):  # pairs of a question and its answer
            self.say(messages[-1][1])
        elif self.is_a_chat or all(first_at(each, ("role", "metadata")) and "content" in each for each in messages):
            asked = [at for at, message in enumerate(messages) if message.get("role") == "user"]
            for number, message in enumerate(messages[asked[-1] + 1 if asked else 0 :]):
                if first_at(message, ("metadata.title",)):  # shown folded, as a thought or a tool's use
                    self.think("".join(split_content(message["content"])), number)
                else:
                    self.say(message["content"], number)
        else:
            self.output = value


def _endpoints(info: Any) -> dict[str, Any]:
    """Those that take text and give something back. Unnamed functions count only if there is no other."""
    named = first_at(info, ("named_endpoints",))
    fitting = {
        name.removeprefix("/"): endpoint
        for name, endpoint in (named.items() if isinstance(named, dict) else ())
        if first_at(endpoint, ("returns.0",))
        if any(_component(parameter) in _TEXT_BOXES for parameter in first_at(endpoint, ("parameters",)) or ())
    }
    return {name: each for name, each in fitting.items() if not name.startswith(("lambda", "_"))} or fitting


def _hidden_places(config: Any, name: str, side: str) -> list[int]:
    """The API's description leaves out each State, but a call and its result have a place for it."""
    hidden = [each.get("id") for each in first_at(config, ("components",)) or () if each.get("skip_api")]
    functions = [each for each in first_at(config, ("dependencies",)) or () if each.get("api_name") == name]
    return [place for place, component in enumerate(functions[0][side] if functions else ()) if component in hidden]


class Gradio(Adapter):
    routes = f"{_PREFIX}(/call/.*)?"

    @staticmethod
    async def is_published(get: Get) -> bool:
        return first_at(await get(f"{_PREFIX}/info"), ("named_endpoints",)) is not None

    async def apps(self) -> list[str]:
        return list(_endpoints(await self.look_up(self.beside(f"{_PREFIX}/info"))))

    async def open(self) -> None:
        self.refuse_history()
        name = (self.url.path.partition(f"{_PREFIX}/call/")[2] or await self.chosen_app()).removeprefix("/")
        info = await self.look_up(self.beside(f"{_PREFIX}/info"))
        endpoint = dict(first_at(info, ("named_endpoints",)) or {}).get(f"/{name}", {})
        if not _endpoints({"named_endpoints": {name: endpoint}}):
            others = ", ".join(_endpoints(info)) or "none"
            raise AgentOutOfReach(f'{self.spec.describe()} has no endpoint "{name}" that takes text. It has: {others}.')
        config = await self.look_up_if_there(self.beside("/config"))
        with self.new(Document).reading():
            self._inputs, self._outputs = list(endpoint["parameters"]), list(map(_component, endpoint["returns"]))
            for place in _hidden_places(config, name, "inputs"):
                self._inputs.insert(place, {})
            for place in _hidden_places(config, name, "outputs"):
                self._outputs.insert(place, "state")
        self._route = f"{_PREFIX}/call/{quote(name, safe='')}"
        self._session = uuid.uuid4().hex
        self._chat: Any = []

    async def send(self) -> Reply:
        body = {"data": self._arguments(), "session_hash": self._session}
        queued = await self.ask(body, self.new(Document), self.beside(self._route))
        if not (event := first_at(queued.document, ("event_id",))):
            raise self.unexpected('the reply has no "event_id"')
        try:
            reply = await self._result(str(event))
        except _NoSuchEvent:  # Gradio 5 keeps the result under the session
            reply = await self._result(self._session)
        self._chat = reply.document[reply.place] if reply.is_a_chat else self._chat
        return reply

    async def _result(self, key: str) -> GradioReply:
        reply, outputs = self.new(GradioReply), self._outputs
        reply.is_a_chat = "chatbot" in outputs
        reply.place = outputs.index("chatbot" if reply.is_a_chat else next(each for each in outputs if each != "state"))
        url = self.beside(f"{self._route}/{quote(key, safe='')}")
        return await self.connection.follow_up(self.request("GET", url, None), reply)

    def _arguments(self) -> list[Any]:
        """The first text box gets the message, a chat its last value, and any other input its default."""
        inputs = self._inputs
        values = [self._chat if _component(each) == "chatbot" else each.get("parameter_default") for each in inputs]
        box = next(at for at, each in enumerate(inputs) if _component(each) in _TEXT_BOXES)
        values[box] = self.text if _component(inputs[box]) == "textbox" else {"text": self.text, "files": []}
        return values
