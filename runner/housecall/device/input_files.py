"""A remote run's input files: sent by whoever queues it, and fetched by whoever takes it."""

import asyncio
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

from housecall.device.lease import SLOWEST_BYTES_A_SECOND, Lease
from housecall.device.server import REQUEST_SECONDS, Server
from housecall.errors import UsageError
from housecall.home import write_private
from housecall.protocol.files import BINARY
from housecall.protocol.limits import MAX_SUITE_BYTES, describe_size
from housecall.protocol.suite import RunSpec
from housecall.redaction import Redactor
from housecall.workspaces.archives import HOLDS_A_SECRET, why_kept_back
from housecall.workspaces.inputs import Inputs, has_content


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
