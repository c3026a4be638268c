"""What checks need from the device: judges, the user's Python functions and shell commands."""
