"""The project's .env file, beneath the shell's own variables."""

import io
import logging
from collections.abc import Mapping
from pathlib import Path

from housecall.errors import UsageError


def with_dotenv(project: Path, env: Mapping[str, str]) -> Mapping[str, str]:
    """A variable that the shell leaves empty counts as unset. Values are taken as written: `$` stays `$`."""
    path = project / ".env"
    if not path.is_file():  # some projects keep a virtual environment under this name
        return env
    import dotenv

    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Make it readable, or move it away.") from None
    # Windows PowerShell writes UTF-16.
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    # The file is the project's, and may hold lines for other tools.
    logging.getLogger("dotenv.main").setLevel(logging.ERROR)
    written = dotenv.dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    return {**env, **{name: value for name, value in written.items() if value and not env.get(name, "").strip()}}
