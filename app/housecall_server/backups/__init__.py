"""One file that holds a whole server, and the way back from it."""
