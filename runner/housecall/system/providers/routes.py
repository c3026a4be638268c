"""The way to one model: its endpoint, and the dialect that its server turned out to accept."""

from dataclasses import dataclass, replace
from typing import Self

from housecall.system.providers.chat import Format
from housecall.system.providers.endpoints import Endpoint, TokenKey


@dataclass(frozen=True)
class Route:
    """Each change can be made only so often, so a server that refuses everything cannot keep us asking."""

    endpoint: Endpoint
    model_id: str
    refused_formats: int = 0
    refused_token_key: bool = False
    responses: bool = False  # OpenAI's Responses API, in place of chat completions

    @property
    def format(self) -> Format:
        return self.endpoint.provider.formats[self.refused_formats]

    @property
    def token_key(self) -> TokenKey:
        usual = self.endpoint.provider.token_key
        if not self.refused_token_key:
            return usual
        return "max_completion_tokens" if usual == "max_tokens" else "max_tokens"

    def with_weaker_format(self) -> Self | None:
        return None if self.format == "text" else replace(self, refused_formats=self.refused_formats + 1)

    def with_other_token_key(self) -> Self | None:
        if self.refused_token_key or self.responses or self.endpoint.provider.api != "openai":
            return None
        return replace(self, refused_token_key=True)

    def with_responses(self) -> Self | None:
        return None if self.responses or self.endpoint.provider.api != "openai" else replace(self, responses=True)
