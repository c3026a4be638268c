"""The warm-up, against a scripted server in Ollama's shapes."""

import socket

import pytest
from aiohttp import web

from housecall.targets.base import AgentUnreachable
from tests.runner.integrations.coding_agents.support import coding_agent
from tests.support.threaded import ThreadedServer


class ScriptedOllama(ThreadedServer):
    def __init__(self, context=4096, status=200):
        self.context, self.status = context, status
        self.loaded = []

    def routes(self, router):
        router.add_get("/api/tags", self._tags)
        router.add_get("/api/ps", self._running)
        router.add_post("/v1/chat/completions", self._chat)

    async def _tags(self, request):
        return web.json_response({"models": [{"name": "coder:latest"}, {"name": "org/big:30b"}]})

    async def _running(self, request):
        names = [name if ":" in name else f"{name}:latest" for name in self.loaded]
        return web.json_response({"models": [{"name": name, "context_length": self.context} for name in names]})

    async def _chat(self, request):
        if self.status != 200:
            return web.json_response({"error": {"message": "it needs more memory"}}, status=self.status)
        self.loaded.append((await request.json())["model"])
        return web.json_response({"choices": [{"message": {"content": ""}, "finish_reason": "length"}]})


async def warm_up(folder, url, model, agent="opencode"):
    settings = dict.fromkeys(["OLLAMA_BASE_URL", "LMSTUDIO_BASE_URL", "REMOTE_BASE_URL"], f"{url}/v1")
    async with coding_agent(folder, settings, agent=agent, model=model) as target:
        return await target.warm_up()


@pytest.mark.parametrize(
    ("model", "loaded"),
    [("ollama/coder", ["coder"]), ("ollama/org/big:30b", ["org/big:30b"]), ("lmstudio/x", ["x"]), ("remote/x", [])],
)
async def test_only_a_local_model_is_loaded(tmp_path, model, loaded):
    with ScriptedOllama(context=32768) as ollama:
        assert await warm_up(tmp_path, ollama.url, model) == []
    assert ollama.loaded == loaded


async def test_a_context_too_small_for_this_agent_stops_the_run_and_a_small_one_gets_a_warning(tmp_path):
    with ScriptedOllama(context=8192) as ollama:
        with pytest.raises(AgentUnreachable, match=r"8,192 tokens.*would be cut.*OLLAMA_CONTEXT_LENGTH"):
            await warm_up(tmp_path, ollama.url, "ollama/coder")
        (warning,) = await warm_up(tmp_path, ollama.url, "ollama/coder", "pi")
    assert "8,192 tokens" in warning and "OLLAMA_CONTEXT_LENGTH" in warning


async def test_a_model_that_is_missing_or_does_not_load_stops_the_run(tmp_path):
    with ScriptedOllama(status=400) as ollama:
        with pytest.raises(AgentUnreachable, match=r"It has coder:latest, org/big:30b.*ollama pull org/big$"):
            await warm_up(tmp_path, ollama.url, "ollama/org/big")
        with pytest.raises(AgentUnreachable, match="it needs more memory"):
            await warm_up(tmp_path, ollama.url, "ollama/coder")


async def test_an_ollama_that_does_not_run_is_named(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(AgentUnreachable, match="Start it with ollama serve"):
            await warm_up(tmp_path, f"http://127.0.0.1:{unused.getsockname()[1]}", "ollama/coder")
