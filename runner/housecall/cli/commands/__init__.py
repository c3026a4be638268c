"""The commands, one file for each or for a few that belong together. Each imports its work only when it runs."""
