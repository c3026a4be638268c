"""A storm over judged conversations, with cancels and retries, that counts the calls to the agent and a scripted judge.

It has one runner, since a conversation's turns are journalled on the device that holds it.
"""

import asyncio
import json
import random
import re
import time
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from benchmarks.chaos.cluster import Deployment, start_runner
from benchmarks.chaos.storm import Outcome, inflict, serving
from benchmarks.chaos.witness import Witness
from housecall.client.runs import get_run, run_path
from housecall.client.server import Refused, Server, Unavailable
from housecall.protocol.results.runs import TERMINAL, RetryRequest, Run
from housecall.protocol.wire.sessions import Queued
from housecall.system.net.client import Http

WEIGHTS = {"cancel and retry": 4, "kill a runner": 4, "cut connections": 2, "kill a server": 1}
CASES, TURNS, CONCURRENCY, CALL_SECONDS = 24, 3, 4, 0.05
_SETTLE_SECONDS = 120


class Calls:
    """The steps that each trial was asked for, in order: its turns from 1, and then its judge."""

    def __init__(self) -> None:
        self.steps: dict[str, list[int]] = defaultdict(list)

    @property
    def total(self) -> int:
        return sum(map(len, self.steps.values()))

    async def agent(self, request: web.Request) -> web.Response:
        trial, turn = (await request.json())["message"].split()
        self.steps[trial].append(int(turn))
        await asyncio.sleep(CALL_SECONDS)
        return web.json_response({"response": "Fine."})

    async def judge(self, request: web.Request) -> web.Response:
        body = await request.json()
        self.steps[re.findall(r"trial-\d+-\d+", body["messages"][-1]["content"])[0]].append(TURNS + 1)
        await asyncio.sleep(CALL_SECONDS)
        keys = re.findall(r'"(\w+)": \{"reason": <', body["messages"][-1]["content"])
        text = json.dumps({key: {"reason": "scripted", "passed": True} for key in keys})
        return web.json_response({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})

    def violations(self, interruptions: int) -> list[str]:
        """A step was surely not in flight once the next one had begun."""
        found = [f"{trial} went back: {steps}" for trial, steps in self.steps.items() if steps != sorted(steps)]
        if (repeated := self.total - len(self.steps) * (TURNS + 1)) > interruptions * CONCURRENCY:
            found.append(f"{repeated} calls were repeated, and at most {interruptions * CONCURRENCY} were in flight")
        return found


async def storm_of_conversations(folder: Path, deployment: Deployment, *, seed: int, faults: int) -> Outcome:
    outcome, dice, calls = Outcome(), random.Random(seed), Calls()
    async with AsyncExitStack() as stack:
        upstream = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(), connector=aiohttp.TCPConnector(force_close=True)
        )
        witness = Witness(await stack.enter_async_context(upstream), deployment.url)
        routes = web.post("/chat", calls.agent), web.post("/v1/chat/completions", calls.judge)
        url = await stack.enter_async_context(serving(*routes, web.route("*", "/api/{rest:.*}", witness.handle)))
        api = Server(await stack.enter_async_context(Http({})), deployment.url, deployment.key)
        runner = start_runner(folder / "runner", url, deployment.key, f"{url}/chat", SCRIPTED_BASE_URL=f"{url}/v1")
        stack.callback(runner.kill)

        latest: list[Run] = []  # of each suite
        kinds = [*WEIGHTS, *dice.choices(list(WEIGHTS), list(WEIGHTS.values()), k=faults)][:faults]
        dice.shuffle(kinds)
        for kind in kinds:
            # Each fault comes in the middle of work.
            wanted, deadline = calls.total + dice.randint(5, 20), time.monotonic() + _SETTLE_SECONDS
            while calls.total < wanted and time.monotonic() < deadline:
                await _keep_busy(api, latest)
            if kind == "cancel and retry":
                await asyncio.to_thread(deployment.wait_until_ready)
                with suppress(Refused):  # it has just ended
                    await api.post(run_path(latest[-1].id, "/cancel"), None, Run)
                    latest[-1] = await api.post(run_path(latest[-1].id, "/retry"), RetryRequest(only_errors=True), Run)
            else:
                await inflict(kind, dice, witness, deployment, [runner])
            outcome.faults[kind] += 1
        await asyncio.to_thread(deployment.wait_until_ready)
        for each in latest:
            run = await api.get(run_path(each.id, wait=_SETTLE_SECONDS // 4), Run)
            while run.status not in TERMINAL and time.monotonic() < deadline + _SETTLE_SECONDS:
                run = await api.get(run_path(each.id, wait=5), Run)
            outcome.violations += [f"run {run.id} is {run.status}: {run.summary}"] * (run.summary.passed != CASES)
    outcome.violations += calls.violations(faults)
    outcome.figures.update(
        {"paid calls": calls.total, "calls made again": calls.total - len(calls.steps) * (TURNS + 1)}
    )
    return outcome


async def _keep_busy(api: Server, latest: list[Run]) -> None:
    await asyncio.sleep(CALL_SECONDS)
    with suppress(Unavailable):
        if not latest or (await get_run(api, latest[-1].id)).status in TERMINAL:
            names = [f"trial-{len(latest)}-{number}" for number in range(CASES)]
            cases = [{"id": name, "turns": [{"input": f"{name} {n + 1}"} for n in range(TURNS)]} for name in names]
            checks = [{"type": "criteria", "criteria": ["It is polite"]}]
            suite = {
                "name": "talks",
                "cases": cases,
                "checks": checks,
                "judge": "scripted/j",
                "concurrency": CONCURRENCY,
            }
            queued = await api.post("/eval-runs", {"suite": suite}, Queued, headers={"Idempotency-Key": names[0]})
            latest.append(await get_run(api, queued.runs[0].id))
