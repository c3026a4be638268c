"""The schemas that the runner and the server share."""
