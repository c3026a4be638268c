"""Calls to language models: providers, wire formats, retries, prices and structured replies."""
