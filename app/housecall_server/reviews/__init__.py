"""Checking the judge: people agree with its verdicts or override them, and no result changes."""
