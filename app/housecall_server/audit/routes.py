"""Reading the audit log. No route changes it."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from housecall.protocol.results.runs import Page
from housecall.protocol.wire.people import AuditEntry
from housecall_server.audit.log import AuditFilter, list_entries
from housecall_server.auth.callers import Admin
from housecall_server.services import services_of
from housecall_server.web.openapi import shapes
from housecall_server.web.parameters import PageSize, read_position
from housecall_server.web.replies import reply

router = APIRouter(tags=["audit"])

Filter = Annotated[str | None, Query(max_length=500)]


@router.get("/audit-log", openapi_extra=shapes(gives=Page[AuditEntry]))
async def get_audit_log(
    request: Request,
    caller: Admin,
    action: Filter = None,
    actor: Filter = None,
    subject: Filter = None,
    limit: PageSize = 100,
    cursor: str | None = None,
) -> Response:
    """Who did what, newest first. `action` is a whole one, such as `key.revoke`, or a kind, such as `key`."""
    wanted = AuditFilter(action, actor, subject)
    return reply(await services_of(request).db.read(list_entries, caller.team_id, wanted, read_position(cursor), limit))
