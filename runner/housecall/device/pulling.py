"""Write a stored suite to a file, and never over one of the user's unasked."""

import json
import re
from pathlib import Path

from housecall.errors import UsageError
from housecall.protocol.suite import Suite
from housecall.saving import save_text
from housecall.suites.write import suite_text

# YAML is the easier to read, but past this many cases it takes many seconds to write and to load.
_MAX_YAML_CASES = 2000
_SUFFIXES = (".yaml", ".yml", ".json")


def file_for(suite: Suite, output: Path | None) -> Path:
    """`output` is a file or a folder. A suite's name is anybody's text, so it never chooses the folder."""
    if output and not output.is_dir():
        if output.suffix.lower() not in _SUFFIXES:
            raise UsageError(f"--output: {output} is no folder, and a suite's file ends in .yaml or .json.")
        return output
    stem = re.sub(r"[^\w-]+", "-", suite.name)[:60].strip("-") or "suite"
    # That name belongs to the project's own file of targets.
    stem += "-suite" if stem.lower() == "housecall" else ""
    return (output or Path()) / f"{stem}{'.json' if suite.case_count > _MAX_YAML_CASES else '.yaml'}"


def write_suite(suite: Suite, file: Path, *, force: bool) -> bool:
    """False if the file already had exactly this content."""
    text = _text(suite, file)
    try:
        if file.is_file() and file.read_bytes() == text.encode():
            return False
        if not force and (file.exists() or file.is_symlink()):
            raise UsageError(
                f"{file} already exists and is different, so nothing was written. "
                "Name another file with --output, or replace it with --force."
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        save_text(file, text, force=force)
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}. Name another file with --output.") from None
    return True


def _text(suite: Suite, file: Path) -> str:
    if file.suffix.lower() != ".json":
        return suite_text(suite.expand(), [suite.description] if suite.description else [])
    written = suite.as_written()
    return json.dumps({"name": suite.name} | written, indent=2, ensure_ascii=False) + "\n"
