"""A Pydantic AI agent behind AG-UI, the Vercel AI SDK's stream, and A2A."""

from fasta2a.pydantic_ai import agent_to_a2a
from fastapi import FastAPI, Request
from pydantic_ai import Agent
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from shop import order_status

agent = Agent("openai-chat:scripted", tools=[order_status])
a2a, ag_ui, vercel = agent_to_a2a(agent), FastAPI(), FastAPI()


@ag_ui.post("/")
async def over_ag_ui(request: Request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)


@vercel.post("/chat")
async def over_vercel(request: Request):
    return await VercelAIAdapter.dispatch_request(request, agent=agent)
