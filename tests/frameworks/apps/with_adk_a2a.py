"""The ADK agent behind A2A."""

from adk.orders.agent import root_agent
from google.adk.a2a.utils.agent_to_a2a import to_a2a

app = to_a2a(root_agent)
