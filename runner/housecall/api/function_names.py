"""What a function is called in reports, and which version of it this is."""

import functools
import hashlib
import inspect
import marshal
import re
from collections.abc import Callable
from typing import Any

from housecall.errors import UsageError

_NAME_CHARS = 80


def require_callable(value: object, what: str) -> None:
    if inspect.iscoroutine(value):
        value.close()
    if not callable(value):
        raise UsageError(f"{what} must be a function, not a value of type {type(value).__name__}. Pass it uncalled.")


def name_of(function: Callable[..., Any]) -> str:
    """Such as `reply`, `Bot.reply` or `lambda`."""
    written = _written(function)
    name = str(getattr(written, "__qualname__", None) or "function").rpartition("<locals>.")[2]
    return re.sub(r"^(?=[\d.]|$)", "_", re.sub(r"[^\w.]", "", name))[:_NAME_CHARS]


def reference_to(function: Callable[..., Any]) -> str:
    """In the form of a `py:` target, so that both ways to run one function share its history and baselines."""
    module = re.sub(r"[\s:]", "_", str(getattr(_written(function), "__module__", None) or "__main__"))
    return f"{module[-_NAME_CHARS:]}:{name_of(function)}"


def source_hash(function: Callable[..., Any]) -> str:
    """Of the file or notebook cell that defines it, or else of its compiled code."""
    written = _written(function)
    try:
        source = "".join(inspect.findsource(written)[0]).encode(errors="replace")
    except (OSError, TypeError):
        code = getattr(written, "__code__", None)
        source = marshal.dumps(code, 2) if code else reference_to(function).encode()
    return hashlib.sha256(source).hexdigest()[:8]


def _written(function: Any) -> Any:
    """The function or class that someone wrote, beneath partials, decorators and instances."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return function if inspect.isroutine(function) or inspect.isclass(function) else type(function)
