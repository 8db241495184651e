"""The pages and the API."""

import importlib

from apiflask import APIFlask
from flask import Flask

from bookables.application import configure
from bookables.db import close_connections
from bookables.schema import upgrade_database
from bookables.settings import Settings, packaged
from bookables.web import api, failures, formatting, security

# The modules of this package that have a blueprint of pages.
PAGES = (
    "account",
    "all_bookings",
    "auth",
    "bookings.views",
    "campus.closed_days",
    "campus.servers",
    "campus.webhooks",
    "capacity.views",
    "classes.live",
    "classes.views",
    "desktops.living",
    "desktops.views",
    "devices.launch",
    "devices.monitoring",
    "devices.pools",
    "devices.views",
    "event_log",
    "feeds",
    "images.views",
    "inbox",
    "people.roster",
    "people.views",
    "planning.views",
    "priorities.views",
    "resources.views",
    "scheduler",
    "series.views",
    "share_picker",
    "site_settings",
    "status",
    "storage",
)


def create_app(settings: Settings | None = None) -> Flask:
    settings = settings or Settings.from_environment()
    app = APIFlask(
        "bookables",
        title="Bookables",
        version="1",
        spec_path=f"{api.PREFIX}/openapi.json",
        # Its viewer loads from a CDN.
        docs_path=None,
        json_errors=False,
        template_folder=str(packaged("templates")),
        static_folder=str(packaged("static")),
    )
    configure(app, settings)
    security.install(app, settings)
    formatting.install(app)
    for name in PAGES:
        page = importlib.import_module(f"{__name__}.{name}")
        page.blueprint.enable_openapi = False
        app.register_blueprint(page.blueprint)
    api.install(app)
    failures.install(app)
    with app.app_context():
        upgrade_database()
        close_connections()
    return app
