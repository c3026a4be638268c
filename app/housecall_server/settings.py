"""The server's settings, read from HOUSECALL_* variables."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from housecall.protocol import limits
from housecall_server.errors import StartupError

Seconds = Annotated[float, Field(gt=0, le=365 * 24 * 3600, allow_inf_nan=False)]
Amount = Annotated[int, Field(gt=0, lt=2**31)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HOUSECALL_", env_ignore_empty=True, frozen=True)

    database_url: str | None = None
    storage_url: str | None = None
    public_url: str | None = None
    # What model keys are encrypted under. Without it, the content of the file, by default secret-key in the home.
    secret_key: SecretStr | None = None
    secret_key_file: Path | None = None
    # More names under which pages are served, with commas between them.
    allowed_hosts: Annotated[tuple[str, ...], NoDecode] = ()

    # Too low, and a slow network costs leases. Too high, and a dead runner's run waits that long.
    lease_seconds: Seconds = 30
    # The lease of a runner that declares only agent_eval_v1. Those beat every 20 s, so 30 would leave no slack.
    assert_ai_lease_seconds: Seconds = 300
    # How long an offer may go without a first callback, at most one lease. Too low, and a slow link never gets a run.
    offer_seconds: Seconds = 10
    # How long a remote run waits while no online runner could take it. Too low, and a reboot fails it.
    queue_seconds: Seconds = 600
    # How long a session's token may be claimed. Too high, and a leaked one stays useful.
    session_seconds: Seconds = 900
    # How long a login's or pairing's code lasts. Too low, and nobody can sign in first; too high, and it is guessed.
    pairing_seconds: Seconds = 600
    # How often a command asks whether its code was approved. Too high, and the terminal seems stuck.
    pairing_poll_seconds: Amount = 2
    # How soon a change made by another process is seen. Too low, and an idle server keeps the database busy.
    poll_seconds: Seconds = 1
    # Must stay below the idle timeout of any proxy in front.
    ping_seconds: Seconds = 15
    # How long a crashed server's runners and watchers still count as present.
    presence_seconds: Seconds = 30
    # How long a reader may stall, or a sender fall silent, before it is dropped.
    stall_seconds: Seconds = 60
    # The longest that a long poll or `?wait=` holds a request.
    max_wait_seconds: Seconds = 3600
    # How long a browser stays signed in. Too high, and a forgotten one stays useful.
    sign_in_seconds: Seconds = 14 * 24 * 3600
    # How long requests in flight may take to finish when the server stops.
    shutdown_seconds: Seconds = 2

    max_fruitless_attempts: Amount = 3
    max_trials: Amount = limits.MAX_TRIALS
    max_request_bytes: Amount = limits.MAX_REQUEST_BYTES
    max_artifact_bytes: Amount = limits.MAX_ARTIFACT_BYTES
    max_suite_bytes: Amount = limits.MAX_SUITE_BYTES
    max_inline_cases_bytes: Amount = limits.MAX_INLINE_CASES_BYTES
    max_page_bytes: Amount = 8 * limits.MIB

    @field_validator("public_url")
    @classmethod
    def _http_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise ValueError("must be an address such as https://evals.example.com")
        return url.rstrip("/")

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _host_names(cls, given: str | tuple[str, ...]) -> tuple[str, ...]:
        names = given.lower().replace(",", " ").split() if isinstance(given, str) else given
        if not all(re.fullmatch(r"[a-z0-9_.-]+|\[[0-9a-f:.]+\]", name) for name in names):
            raise ValueError("must be host names without scheme or port, such as evals.example.com,10.0.0.5")
        return tuple(name.strip("[]").removesuffix(".") for name in names)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = [
            f"HOUSECALL_{str(fault['loc'][0]).upper()} is not valid: {fault['msg'].removeprefix('Value error, ')}."
            for fault in error.errors()
        ]
        raise StartupError(" ".join([*faults, "Correct it, or unset it to get the default."])) from None
