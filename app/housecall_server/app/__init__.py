"""Building and hosting the application."""
