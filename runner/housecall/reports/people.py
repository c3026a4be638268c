"""People, keys and the audit log, as tables for the terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from housecall.protocol.people import ApiKey, AuditEntry, Credential, Invitation, User
from housecall.protocol.text import clip
from housecall.reports.tables import local_time, table


def user_table(users: Sequence[User]) -> Iterator[Text]:
    def row(user: User) -> list[str]:
        state = "deactivated" if user.deactivated_at else "active"
        return [user.id, user.email, clip(user.name, 40), user.role, state, local_time(user.last_sign_in_at)]

    return table(["USER", "EMAIL", "NAME", "ROLE", "STATE", "LAST SIGN-IN"], [row(user) for user in users])


def invitation_table(invitations: Sequence[Invitation]) -> Iterator[Text]:
    rows = [[one.id, one.email, one.role, local_time(one.expires_at), one.invited_by] for one in invitations]
    return table(["INVITATION", "EMAIL", "ROLE", "EXPIRES", "INVITED BY"], rows)


def key_table(keys: Sequence[ApiKey]) -> Iterator[Text]:
    def row(key: ApiKey) -> list[str]:
        times = [local_time(key.last_used_at), local_time(key.expires_at)]
        return [key.id, clip(key.name, 40), key.prefix, key.owner or "the team", key.role, key.state, *times]

    return table(["KEY", "NAME", "PREFIX", "OWNER", "ROLE", "STATE", "LAST USE", "EXPIRES"], [row(key) for key in keys])


def credential_table(found: Sequence[Credential], kept: Sequence[str]) -> Iterator[Text]:
    def row(one: Credential) -> list[str]:
        what = ["stays" if one.id in kept else "ends", one.kind, one.id, clip(one.name, 40), one.owner or "the team"]
        return [*what, local_time(one.last_used_at), clip(", ".join(one.runners), 60)]

    return table(["", "KIND", "ID", "NAME", "OWNER", "LAST USE", "RUNNERS"], [row(one) for one in found])


def audit_table(entries: Sequence[AuditEntry]) -> Iterator[Text]:
    rows = [[local_time(entry.at), entry.actor, entry.action, entry.subject, entry.detail] for entry in entries]
    return table(["WHEN", "WHO", "ACTION", "SUBJECT", "DETAIL"], rows)
