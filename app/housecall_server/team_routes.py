"""The routes that a run itself never calls: people, keys, settings, inspection and the pages."""

from fastapi import FastAPI

from housecall_server.admin import routes as admin
from housecall_server.audit import routes as audit
from housecall_server.auth import routes as keys
from housecall_server.behaviors import routes as behaviors
from housecall_server.dashboard.router import ROUTERS as DASHBOARD
from housecall_server.devices import routes as devices
from housecall_server.generations import routes as generations
from housecall_server.lookup import routes as lookup
from housecall_server.model_keys import routes as model_keys
from housecall_server.operations import routes as operations
from housecall_server.pages import assets
from housecall_server.pairing import pages as pairing_pages
from housecall_server.pairing import routes as pairing
from housecall_server.people import pages as people_pages
from housecall_server.people import routes as people
from housecall_server.people import view_links
from housecall_server.reviews import routes as reviews
from housecall_server.spreadsheets import routes as spreadsheets
from housecall_server.suites import routes as suites
from housecall_server.web import health
from housecall_server.web.replies import API_PREFIX


def include(app: FastAPI) -> None:
    for router in (
        devices.router,
        generations.router,
        pairing.router,
        admin.router,
        behaviors.router,
        model_keys.router,
    ):
        app.include_router(router, prefix=API_PREFIX)
    for router in (people.router, view_links.api, keys.router, audit.router, reviews.router):
        app.include_router(router, prefix=API_PREFIX)
    for router in (suites.router, spreadsheets.router, lookup.router):
        app.include_router(router, prefix=API_PREFIX)
    for router in (pairing_pages.router, people_pages.router, *DASHBOARD, view_links.pages):
        app.include_router(router)
    app.include_router(health.router)
    app.include_router(operations.router)
    app.include_router(assets.router)
