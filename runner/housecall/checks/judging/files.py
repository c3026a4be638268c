"""What a judge is told of the files that the agent generated."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from housecall.evidence.workspaces.files import read_file
from housecall.protocol.limits import KIB
from housecall.protocol.suite.files import TEXT, media_type_of

# Shared among a trial's files. Higher makes every judgment of such a trial dearer.
_TEXT_BYTES = 96 * KIB
_OF_ONE_FILE = 48 * KIB


def file_parts(files: Mapping[str, Path]) -> Iterator[tuple[str, str]]:
    """Headings and data. A name is the agent's own word, so it stands in the data."""
    for number, (name, path) in enumerate(files.items(), 1):
        size, head = path.lstat().st_size, read_file(path, min(_OF_ONE_FILE, _TEXT_BYTES // len(files)))
        media_type, heading = media_type_of(head), f"file {number} that the agent generated"
        unseen = "" if media_type == TEXT else ", content not shown"
        yield f"{heading}, {media_type}, {size:,} bytes{unseen}, its name", name
        if media_type == TEXT:
            part = "its content" if len(head) == size else f"only its first {len(head):,} bytes"
            yield f"{heading}, {part}", head.decode(errors="replace")
