"""What the pages that change something share: the role check, reading a form's values, and showing it again."""

from collections.abc import Mapping
from typing import Any, TypeVar

from fastapi import Request, Response
from pydantic import BaseModel, ValidationError

from housecall.protocol.limits import MIB
from housecall.protocol.wire.people import Role
from housecall_server.auth.keys import Caller
from housecall_server.errors import Conflict, Forbidden, Invalid, NotFound, Refusal
from housecall_server.pages.forms import Form
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import refuse
from housecall_server.web.bodies import Limit, describe_faults

Body = TypeVar("Body", bound=BaseModel)

# Refusals that belong beside the form. Any other gets a page of its own.
FIXABLE = (Invalid, Conflict, NotFound)
# The longest description, in any script, takes a quarter of this once it is percent-encoded.
PROSE_FORM = Limit(MIB, "a form", "Go back, and shorten what you typed.")
PAGE_SIZE = 50


class UnknownAction(Invalid):
    def __init__(self) -> None:
        super().__init__("The form did not say what to do, so nothing was done. Try again from this page.")


def require_role(caller: Caller, role: Role, deed: str) -> None:
    if not caller.is_at_least(role):
        who = "an admin" if role == "admin" else "a member or an admin"
        raise Forbidden(f"Only {who} can {deed}, and you are a {caller.role}. Ask an admin of the team.")


def checked(
    model: type[Body], values: Mapping[str, Any], labels: Mapping[str, str], advice: Mapping[str, str] | None = None
) -> Body:
    """The request that the API would have been sent.

    A fault names its field as the form labels it, and `advice` stands in where its own words would be cryptic.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        named = []
        for fault in error.errors(include_url=False, include_input=False, include_context=False):
            field = str(fault["loc"][0]) if fault["loc"] else ""
            named.append({**fault, "loc": [labels.get(field, field)], "msg": (advice or {}).get(field, fault["msg"])})
        raise Invalid(describe_faults(named)) from None


def prose(form: Form, name: str) -> str:
    """A browser sends each line break of a text area as CR LF."""
    return form.get(name, "").replace("\r\n", "\n").strip()


def show(request: Request, template: str, refusal: Refusal | None = None, **values: Any) -> Response:
    """Templates get `error`, `typed` (the form that was refused) and `done` (the word that a redirect left)."""
    values = {"typed": {}, "done": request.query_params.get("done")} | values
    if refusal:
        return refuse(request, refusal, template, **values | {"done": None})
    return render(request, template, error=None, **values)
