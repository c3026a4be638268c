"""The checks on one file, generated or else of the workspace. They run outside the sandbox, so they trust nothing."""

import asyncio
import stat
from pathlib import Path

from housecall.checks.answers import show
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.regex import search
from housecall.checks.running import NO_WORKSPACE
from housecall.evidence.workspaces.files import read_file
from housecall.protocol.checks.matching.values import comparable
from housecall.protocol.limits import KIB, MIB, describe_size
from housecall.protocol.suite.checks.workspace import FileCheck, FileContainsCheck, FileExistsCheck, FileMatchesCheck
from housecall.system.files import contained

MAX_FILE_BYTES = 16 * MIB
_ON_LOOP_BYTES = 256 * KIB


async def grade(spec: FileCheck, evidence: Evidence) -> Grade | Ungraded:
    if evidence.workspace is None:
        return NO_WORKSPACE
    try:
        path = evidence.files.get(spec.path) or contained(evidence.workspace.folder, spec.path)
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return Grade(False, f"{spec.path} does not exist")
    except ValueError as error:
        return _refused(spec, str(error))
    except OSError as error:
        return _refused(spec, f"cannot be read ({error.strerror})")
    if isinstance(spec, FileExistsCheck) and (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        return Grade(True, f"{spec.path} exists")
    if not stat.S_ISREG(status.st_mode):
        return _refused(spec, "is a folder" if stat.S_ISDIR(status.st_mode) else "is not a regular file")
    if not isinstance(spec, FileContainsCheck | FileMatchesCheck):
        return Grade(status.st_size > 0, f"{spec.path} is {'not ' if status.st_size else ''}empty")
    if status.st_size > MAX_FILE_BYTES:
        return _refused(spec, f"is larger than {describe_size(MAX_FILE_BYTES)}, the limit for a file that is searched")
    try:
        text = _text(path) if status.st_size <= _ON_LOOP_BYTES else await asyncio.to_thread(_text, path)
    except PermissionError as error:
        return _refused(spec, f"cannot be read ({error.strerror})")
    return _contains(spec, text) if isinstance(spec, FileContainsCheck) else await _matches(spec, text)


def _refused(spec: FileCheck, why: str) -> Grade:
    """Fails under `negate` too: an agent must not pass by making a file that we will not look into."""
    return Grade(spec.negate, f"{spec.path} {why}")


def _text(path: Path) -> str:
    return read_file(path, MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")


def _contains(spec: FileContainsCheck, text: str) -> Grade:
    found = comparable(spec.value, ignore_case=False) in comparable(text, ignore_case=False)
    return Grade(found, f"{spec.path} {'contains' if found else 'does not contain'} {show(spec.value)}")


async def _matches(spec: FileMatchesCheck, text: str) -> Grade | Ungraded:
    found = await search(spec.value, text, spec.path)
    return found if isinstance(found, Ungraded) else Grade(found.passed != spec.absent, found.reason)
