"""Runs: their trials, summaries and events."""
