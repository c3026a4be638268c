"""The project's .env file, beneath the shell's own variables."""

import io
import logging
from collections.abc import Mapping
from pathlib import Path

from housecall.errors import UsageError


def with_dotenv(project: Path, env: Mapping[str, str]) -> Mapping[str, str]:
    return beneath(env, read_dotenv(project))


def beneath(env: Mapping[str, str], written: Mapping[str, str]) -> Mapping[str, str]:
    """A variable that the shell leaves empty counts as unset."""
    return {**env, **{name: value for name, value in written.items() if not env.get(name, "").strip()}}


def read_dotenv(project: Path) -> dict[str, str]:
    """Values are taken as written: `$` stays `$`."""
    path = project / ".env"
    if not path.is_file():  # some projects keep a virtual environment under this name
        return {}
    import dotenv

    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Make it readable, or move it away.") from None
    # Windows PowerShell writes UTF-16.
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    if "\x00" in text:
        raise UsageError(f"{path} is not a text file that can be read. Save it as UTF-8, or move it away.")
    # The file is the project's, and may hold lines for other tools.
    logging.getLogger("dotenv.main").setLevel(logging.ERROR)
    written = dotenv.dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    return {name: value for name, value in written.items() if value}
