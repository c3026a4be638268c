"""Rate limits, kept in the database so that every replica counts the same tries.

Call `spend` before checking what was tried. It commits separately, so the try counts even if the request fails.
"""

import math
import time
from typing import NamedTuple

from sqlalchemy import Connection, delete, select, text, update

from housecall_server.core import tokens
from housecall_server.core.db.database import Database
from housecall_server.core.errors import TooManyTries
from housecall_server.core.tables.identity import throttles

# A single statement on both databases, so that concurrent tries are all counted.
_COUNT = text("""
    INSERT INTO throttles (bucket, tries, resets_at) VALUES (:bucket, 1, :resets_at)
    ON CONFLICT (bucket) DO UPDATE SET
        tries = CASE WHEN throttles.resets_at <= :now THEN 1 ELSE throttles.tries + 1 END,
        resets_at = CASE WHEN throttles.resets_at <= :now THEN :resets_at ELSE throttles.resets_at END
    RETURNING tries, resets_at
""")
_SWEPT_AT_ONCE = 100


class RateLimit(NamedTuple):
    """Allows `tries` within `seconds` of the first. `what` names the limit, and completes "Too many …"."""

    what: str
    tries: int
    seconds: float


async def spend(database: Database, rate: RateLimit, subject: str) -> None:
    """Count one try by this subject (an account, an address), and raise TooManyTries if it is past the limit."""
    tries, resets_at = await database.write(_count, rate, subject)
    if tries > rate.tries:
        wait = max(1, math.ceil(resets_at - time.time()))
        when = f"{wait} s" if wait <= 90 else f"{math.ceil(wait / 60)} minutes"
        raise TooManyTries(f"Too many {rate.what}. Try again in {when}.", wait)


def refund(db: Connection, rate: RateLimit, subject: str) -> None:
    """Stop counting one try, because it was correct. Earlier wrong tries still count."""
    spent = (throttles.c.bucket == _bucket(rate, subject)) & (throttles.c.tries > 0)
    db.execute(update(throttles).where(spent).values(tries=throttles.c.tries - 1))


def forget(db: Connection, rate: RateLimit, subject: str) -> None:
    db.execute(delete(throttles).where(throttles.c.bucket == _bucket(rate, subject)))


def _bucket(rate: RateLimit, subject: str) -> str:
    return tokens.digest(f"{rate.what}\n{subject}")


def _count(db: Connection, rate: RateLimit, subject: str) -> tuple[int, float]:
    now = time.time()
    row = db.execute(_COUNT, {"bucket": _bucket(rate, subject), "now": now, "resets_at": now + rate.seconds}).one()
    lapsed = select(throttles.c.bucket).where(throttles.c.resets_at <= now).limit(_SWEPT_AT_ONCE)
    db.execute(delete(throttles).where(throttles.c.bucket.in_(lapsed.with_for_update(skip_locked=True))))
    return row.tries, row.resets_at
