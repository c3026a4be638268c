"""Rate limits, kept in the database so that every replica counts the same tries.

Call `spend` before looking at what was tried. It commits on its own, so the try counts whatever the request does next.
"""

import math
import time
from typing import NamedTuple

from sqlalchemy import Connection, delete, select, text, update

from housecall_server.core import tokens
from housecall_server.core.db.database import Database
from housecall_server.core.errors import TooManyTries
from housecall_server.core.tables.identity import throttles

# One statement on both databases, so concurrent tries each get a number of their own.
_COUNT = text("""
    INSERT INTO throttles (bucket, tries, resets_at) VALUES (:bucket, 1, :resets_at)
    ON CONFLICT (bucket) DO UPDATE SET
        tries = CASE WHEN throttles.resets_at <= :now THEN 1 ELSE throttles.tries + 1 END,
        resets_at = CASE WHEN throttles.resets_at <= :now THEN :resets_at ELSE throttles.resets_at END
    RETURNING tries, resets_at
""")
_SWEPT_AT_ONCE = 100


class RateLimit(NamedTuple):
    """`tries` in the `seconds` after the first. `what` names the limit, and completes "Too many …"."""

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
    """Give back one try, which turned out to be right. Earlier wrong ones still count."""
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
