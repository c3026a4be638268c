"""Convert a promptfoo configuration into a suite, and list whatever has no counterpart."""
