"""A scripted agent that answers in each shape that the pages describe."""

import json

from aiohttp import web

from tests.support.agent import Agent
from tests.support.behavior_model import POLICY

ANSWER = "What is the order number?"


class Shop(Agent):
    def routes(self, router):
        super().routes(router)
        router.add_post("/api/ask", self._replying({"data": {"answer": ANSWER, "sources": [POLICY]}}))
        router.add_post(
            "/threads/{thread}/messages", self._replying({"data": {"reply": ANSWER, "sources": [{"text": POLICY}]}})
        )
        router.add_post("/threads", self._replying({"id": "t1"}))
        router.add_post("/stream", self._stream)

    def _replying(self, body):
        async def reply(request):
            self.requests.append(request)
            return web.json_response(body)

        return reply

    async def _stream(self, request):
        events = [
            ("on_token", {"node": "planner", "data": {"chunk": "Not for the user. "}}),
            ("on_tool_start", {"name": "look_up", "data": {"input": {"order": 7}}}),
            ("on_token", {"node": "writer", "data": {"chunk": ANSWER}}),
            ("finished", {}),
        ]
        text = "".join(f"event: {name}\ndata: {json.dumps(data)}\n\n" for name, data in events)
        return web.Response(text=text, content_type="text/event-stream")
