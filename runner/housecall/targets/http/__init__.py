"""An agent behind a URL: its requests, its answers, whole or streamed, and starting it."""
