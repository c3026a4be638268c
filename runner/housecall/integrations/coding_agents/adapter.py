"""What one coding agent's adapter is given for a trial, and what it has to do."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from housecall.integrations.coding_agents.access import Abilities, Access
from housecall.integrations.coding_agents.events import Event
from housecall.integrations.coding_agents.mcp_servers import Server
from housecall.integrations.coding_agents.turn import Meter, Turn
from housecall.protocol.suite.agent_target import AgentTarget

# Where an agent that lets us choose looks for its provider's key.
KEY_VARIABLE = "MODEL_API_KEY"
# The name under which an agent gets a provider that it does not know itself.
OUR_PROVIDER = "housecall"
_THEIR_NAMES = {"gemini": "google", "bedrock": "amazon-bedrock"}


@dataclass(frozen=True)
class Setting:
    spec: AgentTarget
    access: Access
    servers: Mapping[str, Server]
    home: Path
    workspace: Path
    confined: bool = False

    @property
    def web(self) -> bool:
        return self.spec.tools == "web"

    @property
    def provider(self) -> str:
        """What opencode and pi call the model's provider."""
        name = self.access.provider.name
        return _THEIR_NAMES.get(name, name) if self.access.known else OUR_PROVIDER

    def in_workspace(self, names: Sequence[str]) -> str | None:
        """The path of the first of these files that it has."""
        return next(filter(os.path.isfile, (str(self.workspace / name) for name in names)), None)

    def sees_above(self, names: Sequence[str]) -> bool:
        """Whether the agent would find any of these in the folders above the workspace, which are the user's."""
        paths = (folder / name for folder in self.workspace.parents for name in names)
        return not self.confined and any(map(os.path.exists, paths))

    def write(self, relative: str, content: Any) -> Path:
        """A file in the agent's home. Anything but text is written as JSON."""
        path = self.home / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2), encoding="utf-8")
        return path


class Adapter(ABC):
    """One conversation with one program. It writes only in `configure`: later, the home is the agent's to change."""

    program: ClassVar[str]
    install: ClassVar[str]  # the end of "Install it …"
    abilities: ClassVar[Abilities]
    # Where the user's login is, by default, and where the copy goes; then the variable that moves it, and to where.
    login: ClassVar[str]
    login_moved: ClassVar[tuple[str, str]]
    skills: ClassVar[str]
    # About how long its first request is, before any task.
    prompt_tokens: ClassVar[int]
    guesses_prices: ClassVar[bool] = False

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.session: str | None = None
        self.meter = Meter()

    @abstractmethod
    def configure(self) -> dict[str, str]:
        """Write its configuration, and return the variables that it needs."""

    @abstractmethod
    def arguments(self) -> list[str]:
        """For the next turn, whose prompt goes to stdin."""

    @abstractmethod
    def read(self, event: Event, turn: Turn) -> None:
        """Record one event of any shape."""

    def failed_requests(self, stderr: str) -> list[str]:
        """The requests to its model that failed without an event."""
        return []

    def bare_name(self, tool: str, pattern: str) -> str:
        """An MCP tool's own name. `pattern` is the agent's prefix, with {} for the server."""
        names = sorted(self.setting.servers, key=len, reverse=True)
        prefixes = (pattern.format(spelling) for name in names for spelling in (name, name.replace("-", "_")))
        return next((tool.removeprefix(prefix) for prefix in prefixes if tool.startswith(prefix)), tool)
