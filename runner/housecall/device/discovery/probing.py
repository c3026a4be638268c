"""Ask listeners what they are, with GETs alone."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import aiohttp

from housecall.device.discovery.candidates import BEARER, Candidate, Findings
from housecall.device.discovery.routes import is_model_name, path_prefix, read_routes
from housecall.device.discovery.schemas import mapping
from housecall.net.client import BodyTooLarge, Http, explain, read_body
from housecall.protocol.http_target import HttpTarget
from housecall.protocol.limits import describe_size
from housecall.protocol.templates import follow
from housecall.protocol.text import parse_json

# For one listener. Too low, and an agent that is still writing its document is missed; too high, and a search
# that finds nothing takes that long to say so.
PATIENCE_SECONDS = 4
# Once an agent is found, a listener that has not said a word gets only this much longer, or the second time if its
# process is at work. Too low, and a second agent goes unnoticed; too high, and a project's database slows each search.
_GRACE_SECONDS = 0.1
_BUSY_GRACE_SECONDS = 0.5
_MAX_DOCUMENT_BYTES = 8 * 2**20

_OTHER_DOCUMENTS = (
    "/api/openapi.json",
    "/v1/openapi.json",
    "/api/v1/openapi.json",
    "/swagger.json",
    "/swagger/v1/swagger.json",
    "/v3/api-docs",
    "/api-json",
    "/docs/json",
)
_USUAL_ROUTES = ("/chat", "/api/chat", "/v1/chat/completions")
_ONLY_OTHER_METHODS = 405
SILENT = "it did not answer in time"


class _Reply(NamedTuple):
    status: int
    json: Any = None

    @property
    def is_document(self) -> bool:
        return isinstance(mapping(self.json).get("paths"), dict)


class Prober:
    def __init__(
        self, http: Http, origin: str, process: str | None = None, is_busy: Callable[[], bool] = lambda: False
    ) -> None:
        self.is_busy = is_busy
        self.origin = origin
        self.speaks_http = False
        self._http = http
        self._process = process

    async def findings(self) -> Findings:
        """Every route of this listener that could be an agent."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                found = await self._look()
        except (aiohttp.ClientError, TimeoutError) as error:
            return self.nothing(explain(error))
        except BodyTooLarge:
            return self.nothing(f"it answers with more than {describe_size(_MAX_DOCUMENT_BYTES)}")
        found.candidates = [replace(candidate, process=self._process) for candidate in found.candidates]
        return found

    def nothing(self, why: str) -> Findings:
        found = Findings()
        found.pass_over(self.origin, f"{why} ({self._process})" if self._process else why)
        return found

    async def _look(self) -> Findings:
        # First, because it is quick: a framework may write its document on the first request, and answer nothing else.
        models = await self._get("/v1/models")
        model = _first_model(models.json)
        usual = await self._get("/openapi.json")
        replies = [usual] if usual.is_document else await self._get_all(_OTHER_DOCUMENTS)
        document = next((reply.json for reply in replies if reply.is_document), None)
        found = await self._read(document, model) if document else Findings()
        locked = models.status == 401 and usual.status != 401
        if not found.candidates and (model or locked):
            keys: dict[str, Any] = {"model": model} if model else {"headers": BEARER}
            target = HttpTarget(url=f"{self.origin}/v1/chat/completions", shape="openai", **keys)
            why = "it has OpenAI's /v1/models"
            found.candidates.append(Candidate(target, why, sure=not locked, answer_known=True))
        if not (found.candidates or document) and usual.status != _ONLY_OTHER_METHODS:
            for path, reply in zip(_USUAL_ROUTES, await self._get_all(_USUAL_ROUTES), strict=True):
                if reply.status == _ONLY_OTHER_METHODS:
                    found.candidates.append(Candidate(HttpTarget(url=self.origin + path), "it has a usual chat route"))
        if not found.candidates:
            found.passed_over[:0] = self.nothing(_why_nothing(bool(document), usual.status)).passed_over
        return found

    async def _read(self, document: dict[str, Any], model: str | None) -> Findings:
        found = read_routes(document, self.origin, model)
        if (prefix := path_prefix(document)) and found.candidates:
            # The prefix may be that of a proxy in front, which this listener never sees.
            path = found.candidates[0].target.describe().removeprefix(self.origin)
            if (await self._get_all([path]))[0].status != _ONLY_OTHER_METHODS:
                return read_routes(document, self.origin + prefix, model)
        return found

    async def _get_all(self, paths: Sequence[str]) -> list[_Reply]:
        async def get(path: str) -> _Reply:
            try:
                return await self._get(path)
            except (aiohttp.ClientError, BodyTooLarge):
                return _Reply(0)

        return await asyncio.gather(*map(get, paths))

    async def _get(self, path: str) -> _Reply:
        async with self._http.request("GET", self.origin + path, headers={"Accept": "application/json"}) as response:
            is_json = response.status == 200 and "json" in response.content_type
            body = await read_body(response, _MAX_DOCUMENT_BYTES) if is_json else b""
        self.speaks_http = True  # only now, since a body that never ends is no better than silence
        try:
            return _Reply(response.status, parse_json(body))
        except ValueError:
            return _Reply(response.status)


def _first_model(models: Any) -> str | None:
    name = follow(models, "data.0.id")
    return name if is_model_name(name) else None


def _why_nothing(has_document: bool, status: int) -> str:
    if has_document:
        return "no route in its OpenAPI document takes a message"
    if status in (401, 403):
        return f"it wants a login for its OpenAPI document, with HTTP {status}"
    if 300 <= status < 400:
        return "it redirects, and no redirect is followed"
    return "it has no OpenAPI document, no /v1/models and no usual chat route"


async def probe_all(probers: Sequence[Prober]) -> list[Findings]:
    """All at once. The findings are in the order of the probers."""
    tasks = {asyncio.ensure_future(prober.findings()): prober for prober in probers}
    pending = set(tasks)
    try:
        while pending and not any(task.result().candidates for task in tasks if task.done()):
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        for _step in range(round(_BUSY_GRACE_SECONDS / _GRACE_SECONDS)):
            if pending:
                _, pending = await asyncio.wait(pending, timeout=_GRACE_SECONDS)
            if not any(tasks[task].is_busy() for task in pending if not tasks[task].speaks_http):
                break
        if slow := [task for task in pending if tasks[task].speaks_http]:
            await asyncio.wait(slow)
        return [task.result() if task.done() else prober.nothing(SILENT) for task, prober in tasks.items()]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
