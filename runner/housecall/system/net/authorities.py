"""The certificate authorities of the system and of SSL_CERT_FILE, and what to say when a certificate is refused."""

import ssl
import sys
from functools import cache
from pathlib import Path

import aiohttp
import truststore

# OpenSSL's codes for the refusals that trusting another authority would not mend.
_OUT_OF_DATE = (9, 10)
_OTHER_HOST = (62, 64)


class UnusableAuthorities(aiohttp.ClientError, ssl.SSLError):
    """OpenSSL would pass over such a file in silence, and every certificate would then look wrong."""

    def __init__(self, description: str) -> None:
        super().__init__(description)
        self.description = description


@cache
def trusting(cert_file: str) -> ssl.SSLContext:
    """The system's authorities, and those in the file if one is named. Raises UnusableAuthorities."""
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
