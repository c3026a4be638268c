"""The built-in providers, and which provider a model's name means."""

import re
from dataclasses import dataclass
from typing import Literal

from housecall.errors import UsageError
from housecall.providers.chat import Format

TokenKey = Literal["max_tokens", "max_completion_tokens"]


@dataclass(frozen=True)
class Provider:
    name: str
    title: str
    base_url: str | None = None
    api: Literal["openai", "anthropic", "litellm"] = "openai"
    needs_key: bool = True
    token_key: TokenKey = "max_tokens"
    # Strongest first. A server that refuses one is asked with the next.
    formats: tuple[Format, ...] = ("schema", "json", "text")
    # For a provider whose variables are not named after it.
    variable_prefix: str | None = None
    url_suffix: str = "BASE_URL"

    @property
    def key_variable(self) -> str:
        return f"{self._prefix}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self._prefix}_{self.url_suffix}"

    @property
    def _prefix(self) -> str:
        return self.variable_prefix or re.sub(r"\W", "_", self.name.upper())


BUILT_IN = {
    provider.name: provider
    for provider in (
        Provider("openai", "OpenAI", "https://api.openai.com/v1", token_key="max_completion_tokens"),
        Provider("anthropic", "Anthropic", "https://api.anthropic.com", api="anthropic", formats=("schema", "text")),
        Provider("gemini", "Gemini", "https://generativelanguage.googleapis.com/v1beta/openai"),
        Provider("deepseek", "DeepSeek", "https://api.deepseek.com", formats=("json", "text")),
        Provider("cohere", "Cohere", "https://api.cohere.ai/compatibility/v1"),
        Provider("mistral", "Mistral", "https://api.mistral.ai/v1"),
        Provider("groq", "Groq", "https://api.groq.com/openai/v1", token_key="max_completion_tokens"),
        Provider("openrouter", "OpenRouter", "https://openrouter.ai/api/v1"),
        Provider("ollama", "Ollama", "http://localhost:11434/v1", needs_key=False),
        Provider(
            "azure",
            "Azure OpenAI",
            token_key="max_completion_tokens",
            variable_prefix="AZURE_OPENAI",
            url_suffix="ENDPOINT",
        ),
    )
}

_BARE_NAMES = {
    "openai": re.compile(r"(gpt-|chatgpt-)[^/]+|o\d+(-[^/]+)?|ft:(gpt-|o\d).+"),
    "anthropic": re.compile(r"claude-[^/]+"),
    "gemini": re.compile(r"gemini-[^/]+"),
}
_FULL_NAME = re.compile(r"([A-Za-z][A-Za-z0-9_.-]*)/(\S.*)")


def split_name(name: str) -> tuple[Provider, str]:
    """The provider, and its own name for the model. One that is not built in is taken as OpenAI-compatible."""
    name = name.strip()
    for provider, pattern in _BARE_NAMES.items():
        if pattern.fullmatch(name):
            return BUILT_IN[provider], name
    if not (found := _FULL_NAME.fullmatch(name)):
        raise UsageError(
            f'Cannot tell which provider serves the model "{name}". '
            "Write it as provider/name, such as openai/gpt-4o-mini or ollama/llama3.2."
        )
    provider = found[1].lower()
    return BUILT_IN.get(provider) or Provider(provider, provider, needs_key=False), found[2]
