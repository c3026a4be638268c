"""Find the protocols that a server says it speaks: by an agent card, a list of apps, or a route that describes it."""

import asyncio
import re
import uuid
from pathlib import Path
from typing import Any

from housecall.device.discovery.bodies import is_name
from housecall.device.discovery.candidates import Candidate
from housecall.net.client import Http
from housecall.protocol.http_target import SHAPES_WITH, HttpTarget, Shape
from housecall.targets.base import TargetFailure, TrialContext
from housecall.targets.http.agent import HttpAgent
from housecall.targets.http.protocols.adapter import Get
from housecall.targets.http.protocols.table import ADAPTERS, adapter_of

_LISTING_SECONDS = 4


async def published_at(url: str, get: Get, http: Http) -> list[Candidate]:
    """One for each app. `get` takes a whole URL. `url` may end in one of the protocol's own routes."""

    async def of(shape: Shape) -> list[Candidate]:
        adapter = adapter_of(shape)
        base = re.sub(f"({adapter.routes})?/*$", "", url, count=1)
        if not await adapter.is_published(lambda path: get(base + path)):
            return []
        keys: dict[str, Any] = {"url": url, "shape": shape}
        apps = await _apps(HttpTarget(**keys), http) if shape in SHAPES_WITH["app"] else []
        targets = [HttpTarget(**keys, app=app) for app in apps] or [HttpTarget(**keys)]
        return [Candidate(target, "the server says so", sure=True, answer_known=True) for target in targets]

    return [candidate for found in await asyncio.gather(*map(of, ADAPTERS)) for candidate in found]


async def _apps(target: HttpTarget, http: Http) -> list[str]:
    """If they cannot be listed, the first call will say why."""
    trial = TrialContext(str(uuid.uuid4()), _LISTING_SECONDS, {}, Path())
    async with HttpAgent(target, http).converse(trial) as conversation:
        try:
            return list(filter(is_name, await conversation.adapter.connection.attempt(conversation.adapter.apps)))
        except TargetFailure:
            return []
