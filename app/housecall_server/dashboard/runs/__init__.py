"""The pages of runs: home, one run, a session's matrix, and comparisons."""
