"""An HTTP agent whose behaviour a test writes."""

import asyncio
import inspect
from collections import Counter

from aiohttp import web

from tests.support.threaded import ThreadedServer


class Agent(ThreadedServer):
    """`answer(body, request)` returns text, a JSON body or a response, and may be async. The default echoes.

    Calls for which `hold(body)` is true wait until `let_go`.
    """

    def __init__(self, answer=None):
        self.answer = answer or (lambda body, request: f"You said: {body['message']}")
        self.hold = lambda body: False
        self.bodies = []
        self.requests = []
        self.held = 0
        self._gate = asyncio.Event()

    @property
    def chat(self):
        return f"{self.url}/chat"

    @property
    def messages(self):
        return Counter(body["message"] for body in list(self.bodies))

    def let_go(self):
        self.hold = lambda body: False
        self.loop.call_soon_threadsafe(self._gate.set)

    def routes(self, router):
        router.add_route("*", r"/chat{rest:[\s\S]*}", self._handle)

    async def _handle(self, request):
        self.requests.append(request)
        body = await request.json() if request.content_type == "application/json" else dict(await request.post())
        self.bodies.append(body)
        if self.hold(body):
            self.held += 1
            try:
                await self._gate.wait()
            finally:
                self.held -= 1
        reply = self.answer(body, request)
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, web.StreamResponse):
            return reply
        return web.json_response({"response": reply} if isinstance(reply, str) else reply)
