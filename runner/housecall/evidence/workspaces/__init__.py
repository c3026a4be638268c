"""A trial's workspace: filling it, reading it back safely, and saying what the agent changed."""
