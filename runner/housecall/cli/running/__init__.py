"""Carry runs through to their report and exit code."""
