"""A suite that a program has built, held to the same rules as one in a file."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from housecall.protocol.base import JsonObject, Spec
from housecall.protocol.grading import Fault
from housecall.protocol.suite import Suite
from housecall.protocol.text import parse_json
from housecall.suites.added import AddedChecks
from housecall.suites.advice import find_doubts
from housecall.suites.attachments import attach_files
from housecall.suites.collector import collector_paused
from housecall.suites.document import Where
from housecall.suites.explain import validate
from housecall.suites.load import LoadedSuite, sound_selection
from housecall.suites.overrides import Overrides, apply_overrides, select_runs
from housecall.suites.problems import SuiteError, first_few


class _Configured(Spec):
    config: JsonObject


@collector_paused()
def suite_in_memory(
    given: Suite | Mapping[str, Any], folder: Path, overrides: Overrides, added: AddedChecks
) -> LoadedSuite:
    """A mapping has a file's keys, with paths relative to `folder`. It is never changed. Raises SuiteError."""
    written = {"name": "suite"} | _plain(given, "suite")
    flags = apply_overrides(written, overrides)

    def say(where: Where, message: str) -> str:
        flag = next((flag for changed, flag in flags.items() if where[: len(changed)] == changed), None)
        return f"{flag or '.'.join(map(str, ('suite', *where)))}: {message}"

    def report(fault: Fault) -> str:
        return say(fault.where, fault.message)

    if not isinstance(given, Suite):  # whose files have their sizes and hashes already
        attach_files(written, folder, say)
    suite = added.to(validate(Suite, written, say))
    runs = select_runs(sound_selection(suite, overrides, report).expand(), overrides)
    return LoadedSuite(suite.name, folder, runs, first_few(map(report, find_doubts(suite))))


def with_config(suite: LoadedSuite, config: Mapping[str, Any]) -> LoadedSuite:
    """Its own `config`, changed key by key."""
    changes = validate(_Configured, {"config": _plain(config, "config")}, lambda _, message: message).config
    return replace(suite, runs=[run.model_copy(update={"config": run.config | changes}) for run in suite.runs])


def _plain(value: object, what: str) -> Any:
    try:
        return parse_json(json.dumps(value, default=_as_json, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise SuiteError(f"{what}: {error}. It may hold only what JSON can: text, numbers, lists and dicts.") from None


def _as_json(value: object) -> Any:
    if isinstance(value, Spec):
        return value.as_written()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    advice = " (pass a function as target= or in checks=)" if callable(value) else ""
    raise TypeError(f"a value of type {type(value).__name__} is not JSON{advice}")
