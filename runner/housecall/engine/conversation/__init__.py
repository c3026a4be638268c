"""One trial's conversation with its target."""
