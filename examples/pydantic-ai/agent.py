"""A support agent built with pydantic-ai, whose tools are those of the trial's world, over MCP."""

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from scripted_models import SCRIPTED

INSTRUCTIONS = "You work in a shop's support. Look the customer's order up, and refund it if they ask and it is paid."


async def support(message, context):
    model = context.config["model"]
    agent = Agent(SCRIPTED.get(model, model), instructions=INSTRUCTIONS, toolsets=[MCPToolset(context.mcp_url)])
    return (await agent.run(message)).output
