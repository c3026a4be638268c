"""Housecall: evals that come to your agent."""
