"""The work of init, doctor and demo."""
