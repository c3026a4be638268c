"""Open Model Gym's configurations and scenarios, read as runs."""
