"""What one server holds: idle runners, stored trials and runs a second. docs/capacity.md has the commands."""
