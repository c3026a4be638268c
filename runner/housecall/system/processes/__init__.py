"""The one place where a child process starts: it is contained, timed and ended here."""
