"""The device flow of RFC 8628, by which a command gets a credential from a person with a browser."""

from typing import Annotated, Literal

from pydantic import Field

from housecall.protocol.base import Envelope, Label, Name
from housecall.protocol.frames import PROTOCOL_VERSION

GRANT_TYPE = "urn:ietf:params:oauth:grant-type:device_code"
CLIENT_ID = "housecall"
# What `slow_down` adds to the interval, for that poll and every later one.
SLOW_DOWN_SECONDS = 5

Scope = Literal["login", "pair"]


class CodeRequest(Envelope):
    """`login` asks for the person's API key. `pair` asks for a runner identity, and needs `device_id`."""

    client_id: Label | None = None
    scope: Label = "login"
    device_id: Name | None = None
    machine_id: Name | None = None
    label: Label | None = None
    project_path: Label | None = None
    platform: Label | None = None


class CodeReply(Envelope):
    device_code: str
    user_code: str
    verification_uri: str
    verification_uri_complete: str
    expires_in: Annotated[int, Field(gt=0)]
    interval: Annotated[int, Field(gt=0)] = 5
    protocol: int = PROTOCOL_VERSION
    server_version: str = ""


class TokenRequest(Envelope):
    grant_type: Label
    device_code: Label = ""
    client_id: Label | None = None


class TokenReply(Envelope):
    access_token: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", repr=False)]
    token_type: str = "Bearer"
    scope: Scope
    user: str
    team: str


class LoggedOut(Envelope):
    """Which kind of credential was revoked."""

    scope: Scope
