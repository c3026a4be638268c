"""Send and fetch a run's input files and generated files."""

import asyncio
import gzip
import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path

from housecall.client.runs import run_path
from housecall.client.server import REQUEST_SECONDS, Server
from housecall.device.lease.lease import SLOWEST_BYTES_A_SECOND, Lease, Undelivered
from housecall.device.lease.uploads import first_bytes, send_file
from housecall.engine.journal import OUTPUT, SEALED, mark_answered, workspace_of
from housecall.errors import HousecallError, UsageError
from housecall.evidence.workspaces.archives import HOLDS_A_SECRET, why_kept_back
from housecall.evidence.workspaces.files import fill
from housecall.evidence.workspaces.inputs import Inputs, has_content
from housecall.protocol.limits import MAX_SUITE_BYTES, describe_size
from housecall.protocol.results.trials import TrialResult
from housecall.protocol.suite.files import BINARY, GeneratedFile
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.wire.callbacks import MissingFiles
from housecall.system.files import private_folder, write_private
from housecall.system.redaction import Redactor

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


async def send_inputs(server: Server, runs: Iterable[tuple[RunSpec, Path]], redact: Redactor) -> None:
    """Each run comes with its suite's folder. Raises UsageError in place of sending a file with a secret."""
    files = {file.sha256: (file, folder) for run, folder in runs for case in run.inline_cases for file in case.files}
    for file, folder in files.values():
        try:
            Inputs(folder).verify([file])
            content = Inputs(folder).source(file).read_bytes()
        except (OSError, ValueError) as error:
            raise UsageError(f"Nothing was queued: {error}.") from None
        if why_kept_back(BytesIO(content), redact.overwrite_known) == HOLDS_A_SECRET:
            raise UsageError(
                f"{file.path} holds a key or a token of this device, which everyone in the team could then read. "
                "Nothing was queued. Take it out, or run the suite here."
            )
        seconds = REQUEST_SECONDS + file.size / SLOWEST_BYTES_A_SECOND
        await server.fetch("PUT", f"/blobs/{file.sha256}", content, headers={"Content-Type": BINARY}, seconds=seconds)


async def fetch_inputs(lease: Lease, spec: RunSpec, folder: Path) -> Inputs:
    """Raises UsageError past the limit. What does not match its hash is found by the trials that need it."""
    sizes = {file.sha256: file.size for case in spec.inline_cases for file in case.files}
    # Each name is a copy in the trial's folder, so one blob under many names could fill the disk.
    of_cases = (sum(file.size for file in case.files) for case in spec.inline_cases)
    if max(sum(sizes.values()), *of_cases, 0) > MAX_SUITE_BYTES:
        raise UsageError(f"The run's files are past the limit of {describe_size(MAX_SUITE_BYTES)}. Split the suite.")
    for sha256, size in sizes.items():
        if not await asyncio.to_thread(has_content, folder / sha256, sha256, size):
            await asyncio.to_thread(_keep, folder / sha256, await lease.download(sha256, size))
    return Inputs(folder, by_hash=True)


def _keep(path: Path, content: bytes) -> None:
    write_private(path, content)
    if content.startswith(b"#!"):
        path.chmod(0o700)
