"""The device flow, by which a person gives a command their API key or a runner identity."""
