"""HTTP for the whole runner: one client, one retry policy, one event-stream parser."""
