"""Calls to language models: providers, their two wire formats, retries and structured replies."""
