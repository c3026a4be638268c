"""ADK finds the agent in this package."""
