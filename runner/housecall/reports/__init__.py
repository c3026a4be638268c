"""Renders stored results: on the terminal, and as the report files that kinds.py lists."""
