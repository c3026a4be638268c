"""The built-in providers, and which provider a model's name means."""

from dataclasses import dataclass
from typing import Literal

from housecall.errors import UsageError
from housecall.protocol.providers import TITLES, UnknownProvider, key_variable, split_model, variable_prefix
from housecall.providers.chat import Format

TokenKey = Literal["max_tokens", "max_completion_tokens"]


@dataclass(frozen=True)
class Provider:
    name: str
    base_url: str | None = None
    api: Literal["openai", "anthropic", "litellm"] = "openai"
    needs_key: bool = True
    token_key: TokenKey = "max_tokens"
    # Strongest first. A server that refuses one is asked with the next.
    formats: tuple[Format, ...] = ("schema", "json", "text")
    url_suffix: str = "BASE_URL"

    @property
    def key_variable(self) -> str:
        return key_variable(self.name)

    @property
    def url_variable(self) -> str:
        return f"{variable_prefix(self.name)}_{self.url_suffix}"

    @property
    def title(self) -> str:
        return TITLES.get(self.name, self.name)


BUILT_IN = {
    provider.name: provider
    for provider in (
        Provider("openai", "https://api.openai.com/v1", token_key="max_completion_tokens"),
        Provider("anthropic", "https://api.anthropic.com", api="anthropic", formats=("schema", "text")),
        Provider("gemini", "https://generativelanguage.googleapis.com/v1beta/openai"),
        Provider("deepseek", "https://api.deepseek.com", formats=("json", "text")),
        Provider("cohere", "https://api.cohere.ai/compatibility/v1"),
        Provider("mistral", "https://api.mistral.ai/v1"),
        Provider("groq", "https://api.groq.com/openai/v1", token_key="max_completion_tokens"),
        Provider("openrouter", "https://openrouter.ai/api/v1"),
        Provider("ollama", "http://localhost:11434/v1", needs_key=False),
        Provider("azure", token_key="max_completion_tokens", url_suffix="ENDPOINT"),
    )
}


def split_name(name: str) -> tuple[Provider, str]:
    """The provider, and its own name for the model. One that is not built in is taken as OpenAI-compatible."""
    try:
        provider, model = split_model(name)
    except UnknownProvider as error:
        raise UsageError(str(error)) from None
    return BUILT_IN.get(provider) or Provider(provider, needs_key=False), model
