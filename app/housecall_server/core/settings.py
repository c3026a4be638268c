"""The server's settings, read from HOUSECALL_* variables."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from housecall.protocol import limits
from housecall_server.core.errors import StartupError

Seconds = Annotated[float, Field(gt=0, le=365 * 24 * 3600, allow_inf_nan=False)]
Amount = Annotated[int, Field(gt=0, lt=2**31)]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

# Only characters that mean the same in a link, a cookie's path and a proxy's configuration.
_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)*/*", re.ASCII)
# Any lower, and variables that Kubernetes sets, such as HOUSECALL_DATABASE_PORT, look like typos.
_TYPO_SIMILARITY = 0.88


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HOUSECALL_", env_ignore_empty=True, frozen=True)

    database_url: str | None = None
    storage_url: str | None = None
    public_url: str | None = None
    # The secret that encrypts model keys. By default it is read from a file: secret-key in the home.
    secret_key: SecretStr | None = None
    secret_key_file: Path | None = None
    # A second secret that only decrypts. It lets the secret be changed while servers run.
    fallback_secret_key: SecretStr | None = None
    # More host names under which pages are served, separated by commas.
    allowed_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    # The addresses and networks whose X-Forwarded-For, X-Forwarded-Proto and X-Request-Id are trusted.
    trusted_proxies: Annotated[tuple[Network, ...], NoDecode] = ()
    # Without it, /metrics answers only on loopback.
    metrics_token: SecretStr | None = None
    log_format: Literal["text", "json"] = "text"
    # By default "warning" for text, and for JSON "info", which has a line for each request.
    log_level: Literal["debug", "info", "warning", "error"] | None = None

    # Too low, and a slow network loses leases. Too high, and a dead runner's run waits that long.
    lease_seconds: Seconds = 30
    # The lease of a runner that declares only agent_eval_v1. Its heartbeat is every 20 s, so 30 s is too tight.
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
    # How long a stopping server keeps serving while unready. Too low, and a load balancer still sends to it.
    drain_seconds: Annotated[float, Field(ge=0, le=3600)] = 0

    max_fruitless_attempts: Amount = 3
    max_trials: Amount = limits.MAX_TRIALS
    max_request_bytes: Amount = limits.MAX_REQUEST_BYTES
    max_artifact_bytes: Amount = limits.MAX_ARTIFACT_BYTES
    max_suite_bytes: Amount = limits.MAX_SUITE_BYTES
    max_inline_cases_bytes: Amount = limits.MAX_INLINE_CASES_BYTES
    max_page_bytes: Amount = 8 * limits.MIB

    @property
    def path_prefix(self) -> str:
        """The path of the public URL: empty, or such as /housecall."""
        return urlsplit(self.public_url or "").path

    def at_home(self, home: Path) -> Self:
        """Return a copy with the defaults that depend on the home folder."""
        return self.model_copy(update={"secret_key_file": self.secret_key_file or home / "secret-key"})

    @field_validator("public_url")
    @classmethod
    def _http_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or re.search(r"[\s?#@]", url) or not _PREFIX.fullmatch(parts.path):
            raise ValueError("must be an address such as https://evals.example.com or https://example.com/housecall")
        return url.rstrip("/")

    @field_validator("trusted_proxies", mode="before")
    @classmethod
    def _networks(cls, given: str | tuple[Network, ...]) -> tuple[Network, ...]:
        try:
            return tuple(
                map(ipaddress.ip_network, given.replace(",", " ").split() if isinstance(given, str) else given)
            )
        except ValueError:
            raise ValueError("must be IP addresses or networks, such as 127.0.0.1,10.0.0.0/8") from None

    @field_validator("secret_key")
    @classmethod
    def _long_enough(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and len(secret.get_secret_value().strip()) < 16:
            raise ValueError("must have 16 characters or more. Make one with: openssl rand -hex 32")
        return secret

    @field_validator("fallback_secret_key")
    @classmethod
    def _not_blank(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and not secret.get_secret_value().strip():
            raise ValueError("must be more than spaces. Make one with: openssl rand -hex 32")
        return secret

    @field_validator("metrics_token")
    @classmethod
    def _hard_to_guess(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(r"[!-~]{16,}", token.get_secret_value()):
            raise ValueError("must be one word of 16 characters or more. Make one with: openssl rand -hex 32")
        return token

    @field_validator("log_format", "log_level", mode="before")
    @classmethod
    def _in_any_case(cls, word: str | None) -> str | None:
        return word and word.lower()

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


def refuse_misspelt_names() -> None:
    """Refuse a near miss such as HOUSECALL_DATABSE_URL, with which a server would start on an empty SQLite file."""
    from difflib import get_close_matches

    known = [name.upper() for name in Settings.model_fields]
    for variable in sorted(os.environ):
        name = variable.removeprefix("HOUSECALL_")
        if name != variable and name not in known and (near := get_close_matches(name, known, 1, _TYPO_SIMILARITY)):
            raise StartupError(
                f"{variable} is not a setting. Did you mean HOUSECALL_{near[0]}? Rename it, or unset it."
            )
