"""The REST client, and the credentials that it sends."""
