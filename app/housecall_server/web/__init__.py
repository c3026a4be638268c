"""The HTTP edge: reading requests, writing replies, and translating errors."""
