"""Follow the location of a validation error through the models, to the keys that the author wrote."""

from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel, Tag

from housecall.protocol.check_kind import CheckKind
from housecall.suites.document import Where

# The server's stand-in for what stays on a device. A file may not use it, and no message offers it.
WITHHELD = "withheld"


class Location(NamedTuple):
    """`holder` is the innermost model on the way, and `wanted` the type at the end of it."""

    where: Where
    holder: type[BaseModel]
    wanted: Any


def locate(model: type[BaseModel], steps: Where) -> Location:
    """Pydantic's steps also name the member of each union, which is no key in the file."""
    where: list[str | int] = []
    holder = model
    wanted: Any = model
    for step in steps:
        members = _members(wanted)
        if len(members) > 1:
            wanted = next((member for member in members if _tag(member) == step), Any)
            if is_model(bare(wanted)):
                holder = bare(wanted)
            continue
        wanted = bare(members[0])
        if step != "[key]":
            where.append(step)
        if is_model(wanted):
            holder, wanted = wanted, keys_of(wanted).get(str(step), Any)
        else:
            wanted = (get_args(wanted) or [Any])[-1]
    return Location(tuple(where), holder, wanted)


def keys_of(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def kinds_of(union: Any) -> tuple[str, list[str]]:
    """Whether these are checks or targets, and the `type` of each that a file may use."""
    members = _members(union)
    noun = "check" if issubclass(members[0], CheckKind) else "target type"
    return noun, [tag for member in members if (tag := _tag(member)) and tag != WITHHELD]


def bare(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def is_union(annotation: Any) -> bool:
    return len(_members(annotation)) > 1


def _members(annotation: Any) -> list[Any]:
    if get_origin(bare(annotation)) not in (Union, UnionType):
        return [annotation]
    return [leaf for member in get_args(bare(annotation)) if member is not NoneType for leaf in _members(member)]


def _tag(member: Any) -> str | None:
    for note in getattr(member, "__metadata__", ()):
        if isinstance(note, Tag):
            return note.tag
    model = bare(member)
    return str(model.model_fields["type"].default) if is_model(model) and "type" in model.model_fields else None
