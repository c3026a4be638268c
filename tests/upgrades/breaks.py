"""The changes to commands and to Python names that would break somebody's script. An addition is none."""

import math

_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_BY_NAME = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


def command_breaks(old, new):
    for command, before in old.items():
        if (after := new.get(command)) is None:
            yield f"{command} is gone"
            continue
        for name in before | after:
            yield from (f"{command}: {name} {fault}" for fault in _option_faults(before.get(name), after.get(name)))


def _option_faults(old, new):
    if new is None:
        yield "is gone"
        return
    if new.get("required") and not (old or {}).get("required"):
        yield "is now required"
    if old is None:
        return
    if old["type"] != new["type"] and (old["type"], new["type"]) not in (("int", "float"), ("Path", "str")):
        yield f"is now a {new['type']}"
    if "choices" in new and not set(old.get("choices", [None])) <= set(new["choices"]):
        yield "has fewer choices"
    if old.get("repeats") and not new.get("repeats"):
        yield "no longer repeats"
    if not old.get("required") and old.get("default") != new.get("default"):
        yield "has another default"
    if new.get("min", -math.inf) > old.get("min", -math.inf) or new.get("max", math.inf) < old.get("max", math.inf):
        yield "has a narrower range"


def python_breaks(old, new):
    for name, before in old.items():
        if (after := new.get(name)) is None:
            yield f"{name} is gone"
        elif before["kind"] != after["kind"]:
            yield f"{name} is no longer a {before['kind']}"
        else:
            faults = _signature_faults(before.get("parameters", []), after.get("parameters", []))
            yield from (f"{name}: {fault}" for fault in faults)


def _signature_faults(old, new):
    named = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if name not in named:
            yield f"{name} is gone"
            continue
        new_place, new_kind, new_default = named.pop(name)
        if kind in _POSITIONAL and (new_kind not in _POSITIONAL or new_place != place):
            yield f"{name} has lost its place"
        elif new_kind != kind and new_kind != "POSITIONAL_OR_KEYWORD":
            yield f"{name} is passed in another way"
        if default not in (None, new_default):
            yield f"{name} is now required" if new_default is None else f"{name} has another default"
    for name, (_, kind, default) in named.items():
        if default is None and kind in _POSITIONAL + _BY_NAME:
            yield f"{name} is now required"
