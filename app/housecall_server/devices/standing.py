"""Whether a runner is still let in, and if not, why.

The answer is worked out from its key and its person each time, so nothing has to remember to end a runner.
"""

import time
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Double, bindparam, case, func, select

from housecall_server.db.people_tables import users
from housecall_server.db.tables import api_keys, runners
from housecall_server.errors import Unauthenticated


class Reason(NamedTuple):
    what: str
    advice: str

    def refusal(self) -> Unauthenticated:
        return Unauthenticated(f"{self.what} {self.advice}")


_NEW_KEY = "Use a new key, or log in again with: housecall login"
_AGAIN = "To use it again, run housecall pair or housecall login anew."
REASONS = {
    "replaced": Reason("Another runner has registered for this device.", "Keep one runner for each folder."),
    "revoked": Reason("This device was revoked.", _AGAIN),
    "machine_revoked": Reason("Another device of this machine was revoked, and this pairing with it.", _AGAIN),
    "unpaired": Reason("This device was unpaired.", "Pair it again with: housecall pair"),
    "paired_again": Reason("This device was paired again.", "Start the runner again, to use the new pairing."),
    "password": Reason("The password of the account behind this runner was reset.", _AGAIN),
    "key_revoked": Reason("The API key behind this runner was revoked.", _NEW_KEY),
    "key_expired": Reason("The API key behind this runner has expired.", _NEW_KEY),
    "deactivated": Reason("The account behind this runner was deactivated.", "Ask one of the team's admins."),
    "viewer": Reason("The account behind this runner is now a viewer's.", "Ask an admin for the role member."),
}


def person_fault(user_id: ColumnElement[Any]) -> ColumnElement[Any]:
    """Why this person may not have runners, or null."""
    fault = case((users.c.deactivated_at.is_not(None), "deactivated"), (users.c.role == "viewer", "viewer"))
    return select(fault).where(users.c.id == user_id).correlate_except(users).scalar_subquery()


_KEY_FAULT = (
    select(
        case(
            (api_keys.c.revoked_at.is_not(None), "key_revoked"),
            (api_keys.c.expires_at <= bindparam("checked_at", callable_=time.time, type_=Double), "key_expired"),
        )
    )
    .where(api_keys.c.id == runners.c.key_id)
    .correlate_except(api_keys)
    .scalar_subquery()
)

# A key of REASONS, or null for a runner in good standing.
FAULT: ColumnElement[Any] = func.coalesce(runners.c.ended, person_fault(runners.c.user_id), _KEY_FAULT)

_FAULT_OF = select(FAULT).select_from(runners).where(runners.c.id == bindparam("runner_id"))


def fault_of(db: Connection, runner_id: str) -> str | None:
    fault: str | None = db.scalar(_FAULT_OF, {"runner_id": runner_id})
    return fault


def require_standing(db: Connection, runner_id: str) -> None:
    """Call this after taking the lock that the write needs, so that it sees what happened during the wait."""
    if fault := fault_of(db, runner_id):
        raise REASONS[fault].refusal()
