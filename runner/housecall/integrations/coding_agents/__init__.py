"""Coding agents' command-line programs as targets, one adapter for each."""
