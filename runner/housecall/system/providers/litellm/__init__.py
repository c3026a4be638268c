"""Every other provider, through the `litellm` extra. It translates; sending, retrying and counting stay ours."""
