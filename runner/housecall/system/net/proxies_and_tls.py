"""The proxies and the certificate authorities that the environment names."""

import ipaddress
import re
import ssl
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import aiohttp
import truststore
from yarl import URL

# OpenSSL's codes for the refusals that trusting another authority would not mend.
_OUT_OF_DATE = (9, 10)
_OTHER_HOST = (62, 64)


class UnusableProxy(aiohttp.InvalidURL):
    """No request can pass until the user changes a variable. `description` says how, and shows none of its value."""

    def __init__(self, description: str) -> None:
        super().__init__("proxy", description)


class Proxies:
    """Reads the proxy variables. Each is parsed only when needed, so a bad one does not stop a run on loopback."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._exempt = re.findall(r"[^,;\s]+", env.get(self._set_name("no") or "", "").lower())

    def variable_for(self, url: URL) -> str | None:
        """The variable that decides for this address, or None if it is called directly."""
        host = (url.host or "").rstrip(".")
        if is_loopback(host) or any(_covers(entry, host, url.port) for entry in self._exempt):
            return None
        return self._set_name(url.scheme) or self._set_name("all")

    def for_url(self, url: URL) -> URL | None:
        """The proxy for this URL, or None. Raises UnusableProxy."""
        name = self.variable_for(url)
        return _parse(name, self._env[name].strip()) if name else None

    def _set_name(self, kind: str) -> str | None:
        """The name of the variable that is set for this scheme. Lower case wins, as it does for curl."""
        names = (f"{kind}_proxy", f"{kind.upper()}_PROXY")
        return next((name for name in names if self._env.get(name, "").strip()), None)


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _covers(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of NO_PROXY matches. It is `*`, a network, or a domain with an optional port."""
    entry = entry.removesuffix(f":{port}") if entry.count(":") == 1 or entry.startswith("[") else entry
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        name = entry.lstrip("*.").rstrip(".")
        return entry == "*" or host == name or host.endswith(f".{name}")


def _parse(name: str, value: str) -> URL:
    if re.match(r"socks\w*://", value, re.IGNORECASE):
        raise UnusableProxy(
            f"{name} names a SOCKS proxy, which Housecall cannot use. "
            "Set it to an http:// proxy, or add this host to NO_PROXY"
        )
    try:
        url = URL(value if "://" in value else f"http://{value}")
        valid = url.scheme in ("http", "https") and (url.raw_host or "").encode("idna") and url.port
        # A path, query or fragment is what an unescaped password turns into.
        valid = valid and url.path == "/" and not re.search(r"[?#\s]", value)
        f"{url.user}:{url.password}".encode("latin-1")
    except ValueError:
        valid = False
    if not valid or ":" in (url.user or ""):
        raise UnusableProxy(
            f"{name} is not a proxy's address. Write it as http://proxy.example.com:3128, or with user:password@ "
            "before the host. In a password, write # as %23, / as %2F and ? as %3F"
        )
    return url


class UnusableAuthorities(aiohttp.ClientError, ssl.SSLError):
    """SSL_CERT_FILE cannot be used. OpenSSL would ignore it silently, and then refuse every certificate."""

    def __init__(self, description: str) -> None:
        super().__init__(description)
        self.description = description


@cache
def trusting(cert_file: str) -> ssl.SSLContext:
    """A TLS context that trusts the system's authorities and those in `cert_file`. Raises UnusableAuthorities."""
    # On Linux, OpenSSL's bundle is the system's store, and truststore would parse it again for every connection.
    on_linux = sys.platform == "linux"
    context = ssl.create_default_context() if on_linux else truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    if not cert_file:
        return context
    try:
        context.load_verify_locations(Path(cert_file).expanduser())
    except (OSError, RuntimeError) as error:
        why = "holds no PEM certificate" if isinstance(error, ssl.SSLError) else "is not a file that can be read"
        raise UnusableAuthorities(
            f'SSL_CERT_FILE names "{cert_file}", which {why}. Set it to your authority\'s PEM file, or unset it'
        ) from None
    return context


def explain_refusal(error: Exception) -> str:
    why, code = getattr(error, "verify_message", "not valid").rstrip("."), getattr(error, "verify_code", None)
    if code in _OUT_OF_DATE:
        advice = "Have it renewed, or correct this machine's clock"
    elif code in _OTHER_HOST:
        advice = "Use the host name that the certificate is for"
    else:
        advice = "To trust your own authority, set SSL_CERT_FILE to its PEM file"
    return f"its certificate was refused: {why}. {advice}"
