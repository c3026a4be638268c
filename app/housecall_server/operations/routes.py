"""/metrics, and who may read it."""

import hmac
from typing import TYPE_CHECKING

from fastapi import APIRouter, FastAPI, Request, Response

from housecall_server.errors import Forbidden, Unauthenticated
from housecall_server.pages.addresses import is_from_this_machine
from housecall_server.services import services_of
from housecall_server.web.openapi import shapes

if TYPE_CHECKING:
    from housecall_server.operations.metrics import Metrics

router = APIRouter(tags=["health"])


def metrics_of(app: FastAPI) -> "Metrics":
    """Made on first use, so that the server inside a local run never loads them."""
    from housecall_server.operations.metrics import Metrics

    metrics: Metrics = getattr(app.state, "metrics", None) or Metrics(app.version)
    app.state.metrics = metrics
    return metrics


@router.get("/metrics", openapi_extra=shapes(gives={"text/plain": {"schema": {"type": "string"}}}))
async def get_metrics(request: Request) -> Response:
    """For Prometheus. Takes HOUSECALL_METRICS_TOKEN as a bearer token; without one set, answers only on loopback."""
    _check_reader(request)
    figures = await metrics_of(request.app).expose(services_of(request))
    return Response(figures, media_type="text/plain; version=0.0.4")


def _check_reader(request: Request) -> None:
    """The figures span every team, so no team's key will do."""
    if token := services_of(request).settings.metrics_token:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.get_secret_value().encode()):
            raise Unauthenticated('Send the server\'s HOUSECALL_METRICS_TOKEN, as "Authorization: Bearer TOKEN".')
    elif not is_from_this_machine(request):
        raise Forbidden("Only the server's own machine may read its metrics. For others, set HOUSECALL_METRICS_TOKEN.")
