"""One request through litellm, answered as an OpenAI-compatible server would answer it."""

import re
from typing import Any

from housecall.protocol.text import dump_json
from housecall.providers.chat import HttpResponse
from housecall.providers.litellm import library, wire
from housecall.providers.routes import Route


async def complete(route: Route, body: dict[str, Any], timeout: float, send: wire.Send) -> HttpResponse:
    """Raises what `send` raised. A provider's refusal is returned in its own words, with its own headers."""
    litellm, endpoint, line = library.load(), route.endpoint, wire.Line(send)
    arguments = body | {"model": f"{endpoint.provider.name}/{route.model_id}", **endpoint.arguments}
    token = wire.current_line.set(line)
    try:
        reply = await litellm.acompletion(
            **arguments,
            api_key=endpoint.key,
            timeout=timeout + 1,  # ours ends the call first
            max_retries=0,
            num_retries=0,
        )
    except Exception as error:
        if line.error:
            raise line.error from None
        return line.response or _as_response(error)
    finally:
        wire.current_line.reset(token)
    return HttpResponse(200, {}, dump_json(reply.model_dump(mode="json", warnings=False)))


def _as_response(error: Exception) -> HttpResponse:
    """For what litellm refuses by itself, such as a setting that the provider does not take."""
    status = getattr(error, "status_code", None)
    # The rest is a traceback, or advice on litellm's own switches, which a suite cannot set.
    message = re.split(r"Traceback \(most|To drop these", str(error))[0]
    return HttpResponse(status if isinstance(status, int) else 400, {}, dump_json({"error": message}))
