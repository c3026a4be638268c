"""The UI message stream of Vercel's AI SDK, from version 5 on. The client holds the messages, as `useChat` does."""

import uuid
from collections.abc import Callable
from typing import Any

from housecall.protocol.http_target import HttpTarget
from housecall.protocol.templates import first_at
from housecall.targets.envelope import Asked, reported_error
from housecall.targets.http.frames import Frame
from housecall.targets.http.protocols.adapter import Adapter
from housecall.targets.http.reply import Reply


class VercelReply(Reply):
    calls_seen = True

    def __init__(self, spec: HttpTarget, asked: Asked, on_step: Callable[[str], None]) -> None:
        super().__init__(spec, asked, on_step)
        self._step = 0  # the ids of parts start again in each
        self._open: set[Any] = set()

    def read_event(self, frame: Frame) -> None:
        part = frame.data
        match kind := first_at(part, ("type",)):
            case "start-step" | "text-start":
                self._step += 1 if kind == "start-step" else 0
                self._open.add(part.get("id"))
                self.complete = False
            case "finish-step" | "text-end":
                self._open.discard(part.get("id"))
            case "text-delta":
                self.say(part["delta"], (self._step, part.get("id")))
            case "reasoning-delta":
                self.think(part["delta"], (self._step, part.get("id")))
            case "tool-input-start" | "tool-input-available" | "tool-input-error":
                self.call(part.get("toolCallId"), part["toolName"], part.get("input"))
            case "tool-input-delta":
                self.add_arguments(self.call(part["toolCallId"], None), part["inputTextDelta"])
            case "tool-output-available" | "tool-output-error" | "tool-output-denied":
                result = (
                    part.get("output") if kind.endswith("available") else {"error": part.get("errorText", "denied")}
                )
                self.calls_seen &= self.answer_call(part.get("toolCallId"), result)
            case "source-url" | "source-document":
                self.add_context({key: value for key, value in part.items() if key not in ("type", "providerMetadata")})
            case "error":
                raise reported_error(part.get("errorText"))
            case "abort":
                raise reported_error("the stream was aborted")
            case "finish":
                if part.get("finishReason") in ("error", "content-filter"):
                    raise reported_error(f'its finishReason is "{part["finishReason"]}"')
                self.add_usage(first_at(part, ("messageMetadata.totalUsage", "messageMetadata.usage")))
                self.complete = True

    def read_done(self) -> None:
        """A stream that its server writes by hand may have no `finish`."""
        self.complete = self.complete or (bool(self.texts or self.calls) and not self._open)
        self.done = self.complete

    def parts(self) -> list[dict[str, Any]]:
        """Of the message that a client would keep. A model refuses a call without a result."""
        calls: list[dict[str, Any]] = [
            {"type": f"tool-{call.name}", "toolCallId": call.id, "state": "output-available"}
            | {"input": call.whole().args or {}, "output": call.result}
            for call in self.calls
            if call.answered
        ]
        step, text = {"type": "step-start"}, self.text()[0]
        return ([step, *calls, step] if calls else []) + ([{"type": "text", "text": text}] if text else [])


class Vercel(Adapter):
    marks = (r'"errorText"\s*:|"type"\s*:\s*"(start-step|text-start|text-delta|reasoning-start|tool-input-\w+)"',)
    usual_path = "/api/chat"

    async def open(self) -> None:
        self._messages = [_message(said.role, [{"type": "text", "text": said.content}]) for said in self.asked.history]

    async def send(self) -> Reply:
        messages = [*self._messages, _message("user", [{"type": "text", "text": self.text}])]
        body = {"id": self.trial.conversation_id, "messages": messages, "trigger": "submit-message"}
        reply = await self.ask(body, self.new(VercelReply))
        self._messages = [*messages, _message("assistant", parts)] if (parts := reply.parts()) else messages
        return reply


def _message(role: str, parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {"id": str(uuid.uuid4()), "role": role, "parts": parts}
