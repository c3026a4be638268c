"""What a failed call to an agent means: whose fault it is, and whether it may be tried again."""

import aiohttp

from housecall.net.client import explain, needs_the_user, never_connected, read_preview
from housecall.net.retry import TryAgain, retry_after
from housecall.protocol.http_target import HttpTarget
from housecall.targets.base import AgentError, AgentOutOfReach, AgentUnreachable


async def status_failure(response: aiohttp.ClientResponse, spec: HttpTarget) -> Exception:
    status, label = response.status, spec.describe()
    said = await read_preview(response)
    what = f"HTTP {status}: {said}" if said else f"HTTP {status}"
    if status == 407:
        return AgentOutOfReach(f"The proxy wants a login ({what}). Put user:password@ in HTTP_PROXY.")
    if status in (401, 403):
        advice = (
            "Check the values of the target's headers."
            if spec.headers
            else 'Give the target a header, as in headers: {Authorization: "Bearer ${AGENT_TOKEN}"}.'
        )
        return AgentUnreachable(f"{label} refused our credentials ({what}). {advice}")
    if status < 400:
        where = response.headers.get("Location", "").partition("?")[0]
        return AgentUnreachable(f"{label} redirects to {where or 'another address'} ({status}). Use that URL.")
    if status in (404, 405):
        return AgentUnreachable(f"{label} takes no {response.method} ({what}). Correct the path in the target's URL.")
    about_keys = status == 422 or (status == 400 and any(word in said.lower() for word in ("missing", "required")))
    hint = '\nIf it wants other keys, set "body" on the target.' if about_keys else ""
    error = AgentError(f"The agent answered {what}{hint}")
    return TryAgain(error, retry_after(response.headers)) if status in (429, 503) else error


def connection_failure(error: aiohttp.ClientError, spec: HttpTarget, *, streaming: bool) -> Exception:
    message = f"Cannot reach {spec.describe()}: {explain(error)}."
    if needs_the_user(error):
        return AgentOutOfReach(message)
    if isinstance(error, aiohttp.InvalidURL):
        return AgentUnreachable(message)
    if never_connected(error):
        advice = "Check that it listens on that port." if spec.start else "Start the agent, or correct the URL."
        return TryAgain(AgentUnreachable(message if "proxy" in explain(error) else f"{message} {advice}"))
    return AgentError(f"{'StreamCut' if streaming else 'ConnectionLost'}: {explain(error)}.")
