"""Teams, tokens, and who is calling."""
