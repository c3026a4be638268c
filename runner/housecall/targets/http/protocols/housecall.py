"""Housecall's own shape, and any other that a target describes with its `body` and its paths."""

from housecall.targets.http.adapter import Adapter
from housecall.targets.http.custom_reply import CustomReply
from housecall.targets.http.reply import Reply

DEFAULT_BODY = {"message": "{{input}}", "history": "{{history}}"}


class Housecall(Adapter):
    async def send(self) -> Reply:
        spec, values = self.spec, self.values
        body = None if spec.method == "GET" else values.fill_json(DEFAULT_BODY if spec.body is None else spec.body)
        request = self.request(spec.method, None, self.with_body(body, values), values=values)
        return await self.connection.exchange(request, self.new(CustomReply))
