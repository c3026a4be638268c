"""The changes to the routes that would break a client. A request must stay valid, and an answer must stay readable.

A new field, a new value of an enum and a new kind of object in a union are additions, in answers too.
"""

import math
import re

_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


def openapi_breaks(old, new):
    """Each side has its routes, as "GET /path", and its schemas, by name."""
    requests, answers = _Schemas(old, new, of_requests=True), _Schemas(old, new, of_requests=False)
    routes, found = {_shape(name): new[name] for name in new if " /" in name}, []
    for name in old:
        if " /" not in name:
            continue
        if _shape(name) in routes:
            found += _route_breaks(name, old[name], routes[_shape(name)], requests, answers)
        else:
            found.append(f"{name} is gone")
    # What no route refers to is the data of an event.
    for name in sorted(old.keys() - set(re.findall(r"/schemas/(\w+)", str(old)))):
        if " /" not in name:
            found += answers.compare(old[name], new[name], name) if name in new else [f"{name} is gone"]
    return list(dict.fromkeys(found))


def _shape(route):
    return re.sub(r"\{\w+\}", "{}", route)


def _route_breaks(route, old, new, requests, answers):
    if new.get("security") and not (old.get("security") and all(each in new["security"] for each in old["security"])):
        yield f"{route} needs another credential"
    yield from requests.compare(_parameters(old), _parameters(new), route)
    before, after = old.get("requestBody", {}), new.get("requestBody", {})
    if after.get("required") and not before.get("required"):
        yield f"{route} now needs a body"
    yield from _content_breaks(f"{route} body", before, after, requests)
    for status, answer in old["responses"].items():
        if status in new["responses"]:
            yield from _content_breaks(f"{route} {status}", answer, new["responses"][status], answers)
        else:
            yield f"{route} {status} is gone"


def _parameters(operation):
    """As the fields of one object. Those of the path go by their place, since no client sees their names."""
    given = operation.get("parameters", [])
    in_path = [each for each in given if each["in"] == "path"]
    named = {f"{each['in']} {in_path.index(each) + 1 if each in in_path else each['name']}": each for each in given}
    required = [name for name, each in named.items() if each.get("required")]
    return {
        "type": "object",
        "properties": {name: each["schema"] for name, each in named.items()},
        "required": required,
    }


def _content_breaks(where, old, new, schemas):
    for media_type, before in old.get("content", {}).items():
        if after := new.get("content", {}).get(media_type):
            yield from schemas.compare(before["schema"], after["schema"], where)
        else:
            yield f"{where} is no longer {media_type}"


class _Schemas:
    def __init__(self, old, new, *, of_requests):
        self._old, self._new, self._of_requests = old, new, of_requests
        self._compared = {}

    def compare(self, old, new, where):
        before, after = list(_branches(old, self._old)), list(_branches(new, self._new))
        found = []
        if self._of_requests and "default" in old and old["default"] != new.get("default"):
            found.append(f"{where} has another default")
        for name, branch in before:
            alike = [(other, each) for other, each in after if self._stands_for(branch.get("type"), each.get("type"))]
            # By name if it has kept that, and otherwise with whichever is nearest.
            alike = [pair for pair in alike if name and pair[0] == name] or alike
            if alike:
                found += min((self._branch_breaks(name, branch, *pair, where) for pair in alike), key=len)
            elif self._of_requests or branch.get("type") == "object":
                found.append(f"{where} can no longer be {name or branch.get('type', 'anything')}")
        for _, branch in () if self._of_requests else after:
            if not any(self._stands_for(each.get("type"), branch.get("type")) for _, each in before):
                found.append(f"{where} may now be {branch.get('type', 'anything')}")
        return found

    def _stands_for(self, old, new):
        part, whole = (old, new) if self._of_requests else (new, old)
        return whole in (None, part) or (part, whole) == ("integer", "number")

    def _branch_breaks(self, name, old, new_name, new, where):
        if not (name and new_name):
            return list(self._faults(old, new, name or where))
        if (name, new_name) not in self._compared:
            self._compared[name, new_name] = []  # for a schema that holds itself
            self._compared[name, new_name] = list(dict.fromkeys(self._faults(old, new, name)))
        return self._compared[name, new_name]

    def _faults(self, old, new, where):
        before, after = _values(old), _values(new)
        if after is not None and before is not None:
            yield from (f"{where} can no longer be {value!r}" for value in before if value not in after)
        if self._of_requests:
            yield from _narrowings(old, new, where)
        elif "format" in old and old["format"] != new.get("format"):
            yield f"{where} has another format"
        yield from self._field_faults(old, new, where)
        for key in ("items", "additionalProperties", "propertyNames"):
            if (isinstance(old.get(key), dict) or isinstance(new.get(key), dict)) and False not in (
                old.get(key),
                new.get(key),
            ):
                sides = (side[key] if isinstance(side.get(key), dict) else {} for side in (old, new))
                yield from self.compare(*sides, f"{where}[]")
        for place, pair in enumerate(zip(old.get("prefixItems", []), new.get("prefixItems", []), strict=False)):
            yield from self.compare(*pair, f"{where}[{place}]")

    def _field_faults(self, old, new, where):
        after = new.get("properties", {})
        for name, field in old.get("properties", {}).items():
            if name in after:
                yield from self.compare(field, after[name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
        was, now = set(old.get("required", [])), set(new.get("required", []))
        if self._of_requests:
            yield from (f"{where}.{name} is now required" for name in sorted(now - was))
        else:
            # One that has gained a default is still sent.
            loose = (name for name in sorted(was - now) if name in after and "default" not in after[name])
            yield from (f"{where}.{name} may now be left out" for name in loose)


def _branches(schema, schemas, name=None):
    """Each thing that it may be, with its name if it has one."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        yield from _branches(schemas[name], schemas, name)
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        for each in choices:
            yield from _branches(each, schemas)
    else:
        yield name, schema


def _values(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _narrowings(old, new, where):
    narrower = [key for key in _LOWER if new.get(key, -math.inf) > old.get(key, -math.inf)]
    narrower += [key for key in _UPPER if new.get(key, math.inf) < old.get(key, math.inf)]
    narrower += [key for key in ("pattern", "format") if new.get(key) not in (None, old.get(key))]
    if _values(old) is None and _values(new) is not None:
        narrower.append("enum")
    if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
        narrower.append("additionalProperties")
    yield from (f"{where} takes less: {key}" for key in narrower)
