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
    new_eval_suite,
    review,
    run,
    spreadsheet_columns,
    spreadsheet_criteria,
    spreadsheet_deletion,
    spreadsheet_results,
    suite,
    suite_version,
    trial,
)
from housecall_server.dashboard.settings import api_keys, evals, invitations, members, model_keys

ROUTERS: list[APIRouter] = [
    home.router,
    run.router,
    # Before New eval's own, which would take /new/suite for a session.
    new_eval_suite.router,
    spreadsheet_columns.router,
    new_eval.router,
    spreadsheet_criteria.router,
    spreadsheet_results.router,
    spreadsheet_deletion.router,
    suite_version.router,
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
