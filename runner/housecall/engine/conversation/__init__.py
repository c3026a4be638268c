"""Hold one trial's conversation with its target."""
