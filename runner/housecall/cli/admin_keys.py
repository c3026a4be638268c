"""`housecall admin …` for API keys and the audit log. These go through the API, so they work from any machine."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from housecall.cli import options
from housecall.cli.admin_people import ExpiresIn
from housecall.cli.connected import connected
from housecall.cli.parsing import Commands
from housecall.cli.printing import print_done, print_list

if TYPE_CHECKING:
    from housecall.device.server import Server

app = Commands()

Key = Annotated[str, Argument(metavar="KEY", help="The key's id, name or prefix.")]


@app.command()
def keys(as_json: options.Json = False) -> None:
    """List API keys: the team's for an admin, or your own."""
    from housecall.device.listing import listed
    from housecall.protocol.people import ApiKey
    from housecall.protocol.runs import Page
    from housecall.reports.people import key_table

    print_list(
        connected(lambda server: listed(server, "/keys", Page[ApiKey])), key_table, as_json, "There are no keys."
    )


@app.command()
def expire_key(key: Key, expires_in: ExpiresIn, as_json: options.Json = False) -> None:
    """Set when an API key stops working."""
    from housecall.cli.admin_input import seconds_in
    from housecall.device.people import find_key
    from housecall.protocol.people import MAX_KEY_SECONDS, ApiKey
    from housecall.reports.tables import local_time

    wanted = {"expires_in": seconds_in(expires_in, MAX_KEY_SECONDS)}

    async def body(server: "Server") -> ApiKey:
        return await server.post(f"/keys/{(await find_key(server, key)).id}/expiry", wanted, ApiKey)

    changed = connected(body)
    print_done(
        changed, as_json, f"The key {changed.name} ({changed.prefix}…) expires at {local_time(changed.expires_at)}."
    )


@app.command()
def revoke_key(key: Key, as_json: options.Json = False) -> None:
    """End an API key now, with its streams and runners."""
    from housecall.device.people import find_key
    from housecall.protocol.people import ApiKey

    async def body(server: "Server") -> ApiKey:
        return await server.post(f"/keys/{(await find_key(server, key)).id}/revoke", None, ApiKey)

    revoked = connected(body)
    print_done(revoked, as_json, f"The key {revoked.name} ({revoked.prefix}…) is revoked.")


@app.command()
def audit(
    action: Annotated[str | None, Option(metavar="NAME", help="Such as key.revoke, or key for all of those.")] = None,
    actor: Annotated[str | None, Option(metavar="WHO", help="Only what this email or key did.")] = None,
    subject: Annotated[str | None, Option(metavar="WHAT", help="Only what was done to this email or id.")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many to show.")] = 50,
    as_json: options.Json = False,
) -> None:
    """Show who did what, newest first."""
    from housecall.device.listing import listed
    from housecall.protocol.people import AuditEntry
    from housecall.protocol.runs import Page
    from housecall.reports.people import audit_table

    filters = {"action": action, "actor": actor, "subject": subject}
    found = connected(lambda server: listed(server, "/audit-log", Page[AuditEntry], limit, **filters))
    print_list(found, audit_table, as_json, "No entry matches." if any(filters.values()) else "The audit log is empty.")
