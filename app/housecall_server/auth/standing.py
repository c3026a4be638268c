"""Whether a caller who was let in a while ago would still be: for streams, held requests and waits on a lock."""

from sqlalchemy import Connection

from housecall_server.auth import sign_ins
from housecall_server.auth.keys import KEYS, Caller, caller_of
from housecall_server.db.tables import api_keys
from housecall_server.errors import Unauthenticated


def confirm(db: Connection, caller: Caller) -> Caller:
    """The caller with the role that they have now. Raises Unauthenticated if their key or sign-in has ended."""
    if caller.key_id and caller.sign_in_id is None:
        return caller_of(db.execute(KEYS.where(api_keys.c.id == caller.key_id)).one())
    if caller.sign_in_id is None:
        return caller
    if current := sign_ins.find_by_id(db, caller.sign_in_id):
        return current
    raise Unauthenticated("You have been signed out. Sign in again.")
