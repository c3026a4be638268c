"""What the readers of other tools' files share: a lenient base model, names, and building a run."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from housecall.protocol.base import Where
from housecall.protocol.checks.matching.values import comparable
from housecall.protocol.limits import MAX_NAME_CHARS
from housecall.protocol.suite.grading import trial_limit_faults
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.text import clip, quote, suggest
from housecall.suites.document import SuiteError, one_line
from housecall.suites.overrides import Overrides, apply_overrides
from housecall.suites.validation import validate


class ForeignModel(BaseModel):
    """A part of another tool's file. That tool ignores unknown keys, so here they only cause a warning."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_left_out(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        return {key: value for key, value in written.items() if value is not None}

    def unknown_keys(self, where: Where = ()) -> Iterator[tuple[Where, str]]:
        """The place of each unknown key, also in nested models, and a warning about it."""
        known = {field.alias or name: getattr(self, name) for name, field in type(self).model_fields.items()}
        for key in self.model_extra or ():
            yield (*where, key), f"unknown key {quote(key)}, which is ignored. {suggest(key, known)}"
        for key, value in known.items():
            for index, item in enumerate(value if isinstance(value, list) else ()):
                if isinstance(item, ForeignModel):
                    yield from item.unknown_keys((*where, key, index))


def as_name(text: str) -> str:
    """Any text, as the name of a suite, run, case or check."""
    return clip(one_line(" ".join(comparable(text).split())), MAX_NAME_CHARS)


def make_run(written: dict[str, Any], overrides: Overrides, source: str) -> RunSpec:
    """The run, with the flags applied. Raises SuiteError, which names the flag at fault or else `source`."""
    written = written | ({"fail_fast": True} if overrides.fail_fast else {})
    flags = apply_overrides(written, overrides)

    def say(where: Where, message: str) -> str:
        return f"{flags.get(where[:1]) or flags.get(where[:2]) or source}: {message}"

    run = validate(RunSpec, written, say)
    if fault := next(trial_limit_faults(run), None):
        raise SuiteError(say(fault.where, fault.message))
    return run
