"""What a person types about an account, checked with messages that fit a form or a terminal."""

from pydantic import TypeAdapter, ValidationError

from housecall.protocol.base import Name
from housecall.protocol.limits import MAX_NAME_CHARS
from housecall.protocol.wire.people import normal_email
from housecall_server.errors import Invalid


def read_email(text: str) -> str:
    try:
        return normal_email(text)
    except ValueError:
        raise Invalid("That is not an email address. Give one such as name@example.com.") from None


def read_name(text: str, whose: str = "A name") -> str:
    try:
        name: str = TypeAdapter(Name).validate_python(text.strip())
    except ValidationError:
        raise Invalid(f"{whose} is one line of 1 to {MAX_NAME_CHARS} characters. Choose another.") from None
    return name
