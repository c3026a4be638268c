"""Find the agent that is running in a project, and work out how to call it."""
