"""One adapter for each protocol that an agent behind a URL may speak."""
