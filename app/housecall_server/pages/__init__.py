"""Pages for a browser: what they all share. Each feature keeps its own page routes."""
