"""The project's .env file, beneath the shell's own variables."""

import io
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from housecall.decoding import Decoded, decode
from housecall.errors import UsageError


def with_dotenv(project: Path, env: Mapping[str, str]) -> Mapping[str, str]:
    return beneath(env, read_dotenv(project))


def beneath(env: Mapping[str, str], written: Mapping[str, str]) -> Mapping[str, str]:
    """A variable that the shell leaves empty counts as unset."""
    return {**env, **{name: value for name, value in written.items() if not env.get(name, "").strip()}}


def read_dotenv(project: Path) -> dict[str, str]:
    return read_variables_file(project / ".env")


def read_variables_file(path: Path) -> dict[str, str]:
    """Values are taken as written: `$` stays `$`."""
    if not (decoded := _read(path)):
        return {}
    import dotenv

    # The file is the project's, and may hold lines for other tools.
    logging.getLogger("dotenv.main").setLevel(logging.ERROR)
    written = dotenv.dotenv_values(stream=io.StringIO(decoded.text), interpolate=False)
    return {name: value for name, value in written.items() if value}


def dotenv_notes(project: Path) -> list[str]:
    """Names an encoding that is not Unicode. No word is quoted, since any may be a secret."""
    if (decoded := _read(project / ".env")) and decoded.code_page:
        return [f"The project's .env is not Unicode. It was read as {decoded.code_page}. Save it as UTF-8 to be sure."]
    return []


def _read(path: Path) -> Decoded | None:
    if not path.is_file():  # some projects keep a virtual environment under this name
        return None
    try:
        with suppress(UnicodeError):
            if "\0" not in (decoded := decode(path.read_bytes())).text:
                return decoded
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Make it readable, or move it away.") from None
    raise UsageError(f"{path} is not a text file that can be read. Save it as UTF-8, or move it away.")
