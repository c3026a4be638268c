"""An ADK agent, for `adk api_server`."""

from google.adk import Agent
from google.adk.models.lite_llm import LiteLlm
from shop import order_status

root_agent = Agent(name="orders", model=LiteLlm("openai/scripted"), tools=[order_status])
