"""The web application: the pages and the JSON API, in one package for each subject.

A subject has `pages` and `api`, each a module or a package of modules. Every module in them has a
`blueprint`, which `create_app` finds and registers. Each module in a subject's `streams` has
`routes`, which `web/server.py` serves on the event loop.
"""

import importlib
import pkgutil
from types import ModuleType
from typing import Literal

from apiflask import APIFlask
from flask import Blueprint, Flask

from bookables.application import configure
from bookables.db import close_connections
from bookables.schema import upgrade_database
from bookables.settings import Settings, packaged
from bookables.web.base import (
    error_responses,
    formatting,
    languages,
    openapi,
    repeated_forms,
    security,
)


def modules_in(kind: Literal["pages", "api", "streams"]) -> list[ModuleType]:
    """Imports every subject's modules of this kind, and returns them."""
    return [
        importlib.import_module(found.name)
        for found in pkgutil.walk_packages(__path__, f"{__name__}.")
        if kind in found.name.split(".") and not found.ispkg
    ]


def blueprints_in(kind: Literal["pages", "api"]) -> list[Blueprint]:
    """Returns each blueprint of every subject's `pages` or `api` once."""
    return list(dict.fromkeys(module.blueprint for module in modules_in(kind)))


def create_app(settings: Settings | None = None) -> Flask:
    """Builds the application, and brings the database up to the current schema."""
    settings = settings or Settings.from_environment()
    app = APIFlask(
        "bookables",
        title="Bookables",
        version="1",
        spec_path=f"{openapi.PREFIX}/openapi.json",
        # APIFlask's page for browsing the document is off, because it loads scripts from a CDN.
        docs_path=None,
        json_errors=False,
        template_folder=str(packaged("templates")),
        static_folder=str(packaged("static")),
    )
    configure(app, settings)
    # The language is set first, because the security checks can already answer with a page.
    languages.install(app)
    security.install(app, settings)
    repeated_forms.install(app)
    formatting.install(app)
    openapi.install(app)
    for blueprint in blueprints_in("pages"):
        blueprint.enable_openapi = False  # type: ignore[attr-defined]
        app.register_blueprint(blueprint)
    for blueprint in blueprints_in("api"):
        # Browsers never send a token by themselves, so another site cannot forge an API request.
        security.csrf.exempt(blueprint)
        app.register_blueprint(blueprint, url_prefix=openapi.PREFIX)
    error_responses.install(app)
    with app.app_context():
        upgrade_database()
        close_connections()
    return app
