"""Keeps a lease alive, in a task of its own so that no upload can starve it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from housecall.device.lease import PATIENCE_SECONDS, Lease, LeaseLost, Undelivered
from housecall.device.server import Unavailable
from housecall.protocol.callbacks import Progress

# Watchers see progress this often. Lower costs the server a write each time; higher looks stuck.
_LONGEST_GAP_SECONDS = 2


async def beat(lease: Lease, progress: Callable[[], Progress]) -> None:
    """Until cancelled, or until the lease is lost."""
    gap = min(lease.job.lease_seconds / 4, _LONGEST_GAP_SECONDS)
    # A beat is never retried, and is given up early: the next one says the same, on a new connection.
    seconds = max(lease.job.lease_seconds / 3, _LONGEST_GAP_SECONDS)
    heard = time.monotonic()
    with suppress(LeaseLost):
        while True:
            try:
                await lease.send_once("progress", lease.body(**progress().model_dump()), seconds)
                heard = time.monotonic()
            except (Unavailable, Undelivered) as error:
                if time.monotonic() - heard > PATIENCE_SECONDS:
                    lease.lose(str(error))
            await asyncio.sleep(gap)
