"""Call users' Python functions, in child processes or in this one."""
