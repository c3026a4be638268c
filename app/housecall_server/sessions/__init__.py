"""Starting runs: by queueing them, by a token that a device claims, or by retrying an ended run."""
