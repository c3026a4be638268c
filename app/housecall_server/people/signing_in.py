"""Checking a password, under rate limits."""

from sqlalchemy import Connection, select

from housecall_server.audit.log import record
from housecall_server.auth import sign_ins, throttle
from housecall_server.auth.keys import Caller
from housecall_server.auth.throttle import Rate
from housecall_server.db.database import Record
from housecall_server.db.people_tables import users
from housecall_server.errors import Refusal
from housecall_server.people import accounts, passwords
from housecall_server.services import Services

# Too low, and a few typing mistakes lock somebody out. Too high, and a weak password is guessed in a day.
BY_ACCOUNT = Rate("failed sign-ins for this email", 10, 15 * 60)
# Higher, because a whole office may share one address.
BY_ADDRESS = Rate("failed sign-ins from your network address", 30, 15 * 60)


class WrongPassword(Refusal):
    def __init__(self) -> None:
        super().__init__("That email and password do not match an account. Check both, and try again.")


async def sign_in(services: Services, typed_email: str, password: str, address: str) -> str:
    """The cookie's value. An email without an account takes the same steps, and gets the same answers."""
    email = typed_email.strip().lower()
    await throttle.spend(services.db, BY_ADDRESS, address)
    await throttle.spend(services.db, BY_ACCOUNT, email)
    user = await services.db.read(accounts.find_by_email, email)
    if not await passwords.matches(services, user.password_hash if user else None, password) or user is None:
        raise WrongPassword
    return await services.db.write(_admit, user, address, services.settings.sign_in_seconds)


def _admit(db: Connection, user: Record, address: str, seconds: float) -> str:
    # The password may have been reset, or the account ended, while the hash was being checked.
    unchanged = select(users.c.id).where(users.c.id == user.id, users.c.password_hash == user.password_hash)
    if db.scalar(unchanged.with_for_update(key_share=True)) is None:
        raise WrongPassword
    throttle.refund(db, BY_ADDRESS, address)
    throttle.refund(db, BY_ACCOUNT, user.email)
    record(db, accounts.as_caller(user), "user.sign_in", user.email, f"from {address}")
    return sign_ins.start(db, user.id, seconds)


def sign_out(db: Connection, caller: Caller, token: str) -> None:
    sign_ins.end(db, token)
    record(db, caller, "user.sign_out", caller.name)
