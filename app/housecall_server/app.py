"""Put one server together: its services, its background loops and its routes."""

from importlib.metadata import version

from fastapi import FastAPI, Response
from sqlalchemy import URL

from housecall_server.admin import routes as admin
from housecall_server.artifacts import routes as artifacts
from housecall_server.artifacts.blobs import Blobs
from housecall_server.audit import routes as audit
from housecall_server.auth import routes as keys
from housecall_server.background import Loop
from housecall_server.behaviors import routes as behaviors
from housecall_server.dashboard.router import ROUTERS as DASHBOARD
from housecall_server.db.database import Database
from housecall_server.devices import routes as devices
from housecall_server.devices.eviction import Evictor
from housecall_server.devices.links import Links
from housecall_server.generations import routes as generations
from housecall_server.leases import routes as leases
from housecall_server.leases.dispatcher import Dispatcher
from housecall_server.leases.reaper import Reaper
from housecall_server.model_keys import routes as model_keys
from housecall_server.pages import assets
from housecall_server.pairing import pages as pairing_pages
from housecall_server.pairing import routes as pairing
from housecall_server.people import pages as people_pages
from housecall_server.people import routes as people
from housecall_server.people import view_links
from housecall_server.presence.tracker import Presence
from housecall_server.runs import routes as runs
from housecall_server.services import Services
from housecall_server.sessions import device_routes as own_session
from housecall_server.sessions import routes as sessions
from housecall_server.settings import Settings
from housecall_server.signals import ACCESS, DEPARTURE, DISPATCH, Signals
from housecall_server.web import health
from housecall_server.web.failures import translate_failures
from housecall_server.web.openapi import DocumentedApp
from housecall_server.web.replies import API_PREFIX

# Where PreMan's eval runner, whose protocol this is, sends its callbacks.
_COMPATIBLE_PREFIX = f"{API_PREFIX}/workbench/coding-agent/local-runner"


def create_services(settings: Settings, database_url: URL, blobs: Blobs) -> Services:
    signals = Signals()
    db = Database(database_url, signals)
    links = Links(signals)
    presence = Presence(db, links, signals, settings.presence_seconds)
    reaper = Reaper(db, settings)
    loops = [
        Loop("dispatcher", Dispatcher(db, links, settings).step, settings.poll_seconds, DISPATCH),
        Loop("reaper", reaper.step, reaper.interval),
        Loop("evictor", Evictor(db, settings).step, settings.poll_seconds, ACCESS),
        Loop("presence tracker", presence.step, presence.interval, DEPARTURE),
    ]
    return Services(settings, db, blobs, signals, links, presence, loops)


def create_app(services: Services) -> FastAPI:
    app = DocumentedApp(
        title="Housecall",
        version=version("housecall"),
        default_response_class=Response,
        # The stock documentation pages load their code from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False},
    )
    app.state.services = services
    translate_failures(app)
    for router in (leases.router, devices.device_router, own_session.router):
        app.include_router(router, prefix=f"{API_PREFIX}/runner")
    for router in (sessions.router, runs.router, generations.router, artifacts.router, devices.router):
        app.include_router(router, prefix=API_PREFIX)
    for router in (pairing.router, admin.router, behaviors.router, model_keys.router):
        app.include_router(router, prefix=API_PREFIX)
    app.include_router(pairing_pages.router)
    for router in (people.router, view_links.api, keys.router, audit.router):
        app.include_router(router, prefix=API_PREFIX)
    for router in (people_pages.router, *DASHBOARD):
        app.include_router(router)
    app.include_router(view_links.pages)
    app.include_router(health.router)
    app.include_router(assets.router)
    for router in (leases.router, devices.device_router, own_session.router):
        app.include_router(router, prefix=_COMPATIBLE_PREFIX, include_in_schema=False)
    return app
