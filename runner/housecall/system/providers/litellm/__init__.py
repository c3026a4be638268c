"""Every other provider, through the `litellm` extra. It translates requests; we send, retry and count them."""
