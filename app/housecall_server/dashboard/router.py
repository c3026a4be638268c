"""Every router of the dashboard. The app includes each by itself, since nesting them would slow its start."""

from fastapi import APIRouter

from housecall_server.dashboard import (
    admin,
    behaviors,
    compare,
    devices,
    home,
    matrix,
    new_eval,
    review,
    run,
    suite,
    trial,
)
from housecall_server.dashboard.settings import api_keys, evals, invitations, members, model_keys

ROUTERS: list[APIRouter] = [
    home.router,
    run.router,
    new_eval.router,
    behaviors.router,
    devices.router,
    admin.router,
    evals.router,
    model_keys.router,
    api_keys.router,
    members.router,
    invitations.router,
    trial.router,
    matrix.router,
    suite.router,
    compare.router,
    review.router,
]
