"""Write one of the user's files whole or not at all, so that a full disk leaves the earlier one as it was."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the file's place if the block ends well."""
    partial = file.with_name(f".housecall-{secrets.token_hex(6)}.partial")
    try:
        yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def save_text(file: Path, text: str, *, force: bool) -> None:
    """Raises OSError; without `force`, FileExistsError if anything has that name."""
    with replacing(file) as partial:
        partial.write_bytes(text.encode())
        if not force:
            file.touch(exist_ok=False)
