"""Read YAML and JSON with the line of each value."""
