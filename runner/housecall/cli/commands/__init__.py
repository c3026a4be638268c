"""The commands. A file has one command, or a few that belong together."""
