"""An agent behind a URL: starting it, sending it requests, and reading its replies, whole or streamed."""
