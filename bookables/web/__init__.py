"""The pages and the API."""

from apiflask import APIFlask
from flask import Flask

from bookables.application import configure
from bookables.db import close_connections
from bookables.schema import upgrade_database
from bookables.settings import Settings, packaged
from bookables.web import api, auth, failures, formatting, inbox, security, share_picker, status
from bookables.web.bookings import views as bookings
from bookables.web.desktops import views as desktops
from bookables.web.priorities import views as priorities

PAGES = (auth, desktops, bookings, priorities, share_picker, inbox, status)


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
    for page in PAGES:
        page.blueprint.enable_openapi = False
        app.register_blueprint(page.blueprint)
    api.install(app)
    failures.install(app)
    with app.app_context():
        upgrade_database()
        close_connections()
    return app
