"""Send the files that results name, ahead of those results; and get them back, to grade them again."""

import asyncio
import gzip
import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from housecall.device.lease import SLOWEST_BYTES_A_SECOND, Lease, Undelivered
from housecall.device.runs import run_path
from housecall.device.server import REQUEST_SECONDS, Server
from housecall.device.uploads import first_bytes, send_file
from housecall.engine.folders import OUTPUT, SEALED, mark_answered, workspace_of
from housecall.errors import HousecallError
from housecall.home import private_folder, write_private
from housecall.protocol.callbacks import MissingFiles
from housecall.protocol.files import GeneratedFile
from housecall.protocol.results import TrialResult
from housecall.workspaces.files import fill
from housecall.workspaces.inputs import has_content

_DAMAGED = "The device's copy was lost or damaged before it could be sent."


async def send_generated(
    lease: Lease, results: Sequence[TrialResult], workspaces: Path, warn: Callable[[str], None]
) -> None:
    """Only what the server lacks, so a later attempt goes on where this one stopped.

    A file that can never be stored costs only itself: its result then says so.
    """
    named = [(result, file) for result in results for file in result.files if not file.not_stored]
    hashes = list({file.sha256 for _, file in named})
    missing = set((await lease.call("missing-files", MissingFiles, files=hashes)).files)
    for result, file in named:
        if file.sha256 in missing:
            file.not_stored = await _send(lease, file, workspace_of(workspaces, result.key) / SEALED / file.sha256)
            if not file.not_stored:
                missing.remove(file.sha256)
    for result in results:
        for file in result.files:
            if file.not_stored:
                warn(f'Warning: "{file.name}" of {result.case_id} is not stored. {file.not_stored}')


async def _send(lease: Lease, file: GeneratedFile, path: Path) -> str | None:
    if not await asyncio.to_thread(has_content, path, file.sha256, file.size):
        return _DAMAGED
    return await _upload(lease, file, partial(first_bytes, path, file.size))


async def send_whole_result(lease: Lease, json: bytes) -> GeneratedFile:
    packed = await asyncio.to_thread(gzip.compress, json, 6, mtime=0)
    file = GeneratedFile(name="result.json.gz", sha256=hashlib.sha256(packed).hexdigest(), size=len(packed))
    file.not_stored = await _upload(lease, file, partial(bytes, packed))
    return file


async def _upload(lease: Lease, file: GeneratedFile, content: Callable[[], object]) -> str | None:
    """Say why the server does not take it, if it never will."""
    try:
        await send_file(lease, "files", {"sha256": file.sha256}, file.size, content)
    except Undelivered as error:
        if not error.too_large:
            raise
        return str(error)
    return None


async def restore_generated(server: Server, run_id: str, files: Sequence[GeneratedFile], folder: Path) -> None:
    """Make a trial's folder what it was after the answer, as far as the server has its files."""
    mark_answered(private_folder(folder))
    for file in files:
        if file.not_stored:
            continue
        seconds = REQUEST_SECONDS + file.size / SLOWEST_BYTES_A_SECOND
        sealed = folder / SEALED / file.sha256
        write_private(sealed, await server.fetch("GET", run_path(run_id, f"/files/{file.sha256}"), seconds=seconds))
        try:
            if not has_content(sealed, file.sha256, file.size):
                raise ValueError("it does not match its hash")
            fill(folder / OUTPUT, {}, {file.name: sealed})
        except ValueError as error:
            raise HousecallError(
                f'The stored file "{file.name}" cannot be used: {error}. Run the suite again.'
            ) from None
