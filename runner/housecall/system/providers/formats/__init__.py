"""Each provider's own form of a request and a reply."""
