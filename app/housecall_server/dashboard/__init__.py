"""The dashboard: the pages on which a team starts, watches and reads its runs."""
