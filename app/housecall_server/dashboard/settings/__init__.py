"""The Settings pages. Each part has its own address and its own file."""
