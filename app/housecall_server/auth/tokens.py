"""Random ids and secret tokens. Only a token's hash is ever stored."""

import hashlib
import secrets

API_KEY = "hc_live_"
SESSION = "hcev_"
RUNNER = "hcr_"
LEASE = "hcl_"

# Lower case, without the letters that are read as digits, so that a prefix is easy to type.
_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
_ID_LENGTH = 14


def new_id() -> str:
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in secrets.token_bytes(_ID_LENGTH))


def new_token(prefix: str) -> str:
    return prefix + secrets.token_hex(24)


def digest(token: str) -> str:
    """A fast hash is enough: a token has 192 random bits, so there is nothing to guess."""
    return hashlib.sha256(token.encode()).hexdigest()
