"""A team's long case lists, as JSON Lines blobs. This blocks: call it on a thread."""

from collections.abc import Iterator
from itertools import islice
from tempfile import SpooledTemporaryFile

from housecall.protocol.limits import MIB
from housecall.protocol.suite.cases import Case, StoredCases
from housecall.protocol.text import may_overflow
from housecall_server.artifacts.blobs import Blobs, storage_failures
from housecall_server.errors import Invalid
from housecall_server.web.bodies import parse

# A parsed case takes many times the room of its line. Too low, and what the cases share is checked too often.
CASES_AT_ONCE = 1000


def store_cases(blobs: Blobs, team_id: str, content: bytes, count: int) -> StoredCases:
    return StoredCases(sha256=blobs.store(team_id, content), size=len(content), count=count)


def read_cases(blobs: Blobs, team_id: str, stored: StoredCases) -> Iterator[list[Case]]:
    """In slices. Raises Invalid unless the blob is what `stored` says."""
    name = f"blob {stored.sha256[:12]}"
    size = blobs.size(team_id, stored.sha256)
    if size is None:
        raise Invalid(f"The team has no {name}. Upload the cases first, with PUT /api/v1/blobs/{stored.sha256}.")
    if size != stored.size:
        raise Invalid(f'The {name} has {size:,} bytes, not {stored.size:,}. Correct "size".')
    with storage_failures(), SpooledTemporaryFile(MIB) as lines:
        for chunk in blobs.open(team_id, stored.sha256)[1]:
            lines.write(chunk)
        lines.seek(0)
        if (count := sum(1 for line in lines if line.strip())) != stored.count:
            raise Invalid(f'The {name} holds {count:,} cases, not {stored.count:,}. Correct "count".')
        lines.seek(0)
        cases = (_read_case(line, f"Line {number} of {name}") for number, line in enumerate(lines, 1) if line.strip())
        while part := list(islice(cases, CASES_AT_ONCE)):
            yield part


def _read_case(line: bytes, where: str) -> Case:
    """A runner gets the blob as it is, so a line must be readable without any mending."""
    try:
        case = Case.model_validate_json(line)
    except (ValueError, RecursionError, OverflowError):
        parse(line, Case, where)
        raise Invalid(f"{where} is not well-formed UTF-8 JSON.") from None
    if b"NaN" in line or b"Infinity" in line or may_overflow(line):
        parse(line, Case, where)
    return case
