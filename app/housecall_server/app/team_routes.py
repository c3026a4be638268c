"""The routes that a local run never calls: people, keys, settings, inspection and the dashboard."""

from fastapi import FastAPI

from housecall_server.api import admin, behaviors, devices, health, keys, library, people, reviews
from housecall_server.dashboard.router import ROUTERS as DASHBOARD
from housecall_server.web.replies import API_PREFIX

_API = (
    devices.router,
    behaviors.generations_router,
    devices.pairing_router,
    admin.router,
    behaviors.router,
    keys.model_keys_router,
    people.router,
    keys.router,
    admin.audit_router,
    reviews.router,
    library.router,
    library.spreadsheets_router,
    library.lookup_router,
)


def include(app: FastAPI) -> None:
    for router in _API:
        app.include_router(router, prefix=API_PREFIX)
    for router in (*DASHBOARD, health.router):
        app.include_router(router)
