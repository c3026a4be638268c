"""The work behind `run` and `generate`: start or follow runs, report them, and choose the exit code."""
