"""Kill, pause, restart and cut while runs execute, and then check what was stored."""
