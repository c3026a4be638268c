"""The model that is used, and named in messages, where nobody has chosen one. It imports nothing, for `--help`."""

DEFAULT_MODEL = "openai/gpt-6-luna"
