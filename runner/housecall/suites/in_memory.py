"""A suite that a program has built, held to the same rules as one in a file."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from housecall.protocol.base import JsonObject, Spec
from housecall.protocol.suite.grading import Fault
from housecall.protocol.suite.spec import Suite
from housecall.protocol.text import parse_json
from housecall.suites.cases.attachments import attach_files
from housecall.suites.cases.files import read_case_file, take_file_keys
from housecall.suites.document import Document, Place, SuiteError, TextFile, Where, first_few
from housecall.suites.formats.scalars import compares_as_json, settle
from housecall.suites.load import AddedChecks, LoadedSuite, collector_paused, refuse_folder_as_skill, sound_selection
from housecall.suites.overrides import Overrides, apply_overrides, select_runs
from housecall.suites.validation import validate
from housecall.suites.warnings import find_doubts


class _Configured(Spec):
    config: JsonObject


class _Unwritten(Document):
    """It has no lines, so a place is named by its keys."""

    def say(self, where: Where, message: str) -> str:
        return f"{_dotted(where)}: {message}"


def _dotted(where: Where) -> str:
    return ".".join(map(str, ("suite", *where)))


@collector_paused()
def suite_in_memory(given: Mapping[str, Any], folder: Path, overrides: Overrides, added: AddedChecks) -> LoadedSuite:
    """`given` has a file's keys, with paths relative to `folder`. It is never changed. Raises SuiteError."""
    written = {"name": "suite"} | _plain(given, "suite")
    flags = apply_overrides(written, overrides)
    case_file = None
    if isinstance(name := written.get("cases"), str):
        unwritten = _Unwritten(TextFile(folder / "suite", "", 0), written, lambda: Place(1))
        case_file = read_case_file(unwritten, name, take_file_keys(written, overrides, unwritten.say))
        written["cases"] = settle(case_file, compares_as_json(written))

    def say(where: Where, message: str) -> str:
        flag = next((flag for changed, flag in flags.items() if where[: len(changed)] == changed), None)
        if case_file and len(where) > 1 and where[0] == "cases":
            return case_file.say(where[1:], message)
        return f"{flag or _dotted(where)}: {message}"

    def report(fault: Fault) -> str:
        return say(fault.where, fault.message)

    attach_files(written, folder, say)
    suite = added.to(validate(Suite, written, say))
    runs = select_runs(sound_selection(suite, overrides, report).expand(), overrides)
    refuse_folder_as_skill(runs, say)
    warnings = chain(case_file.warnings if case_file else (), map(report, find_doubts(suite)))
    return LoadedSuite(suite.name, folder, runs, first_few(warnings))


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
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    advice = " (pass a function as target= or in checks=)" if callable(value) else ""
    raise TypeError(f"a value of type {type(value).__name__} is not JSON{advice}")
