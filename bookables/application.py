"""The part of the Flask application that every process needs: settings and database."""

from typing import TypeVar

from flask import Flask
from flask_migrate import Migrate
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from bookables import costly_requests, models  # noqa: F401
from bookables.db import configure_engine, db
from bookables.errors import SetupError
from bookables.settings import Settings, packaged

App = TypeVar("App", bound=Flask)


def configure(app: App, settings: Settings) -> App:
    """Gives the application its settings and its database."""
    settings.make_home()
    url = _database_url(settings)
    app.config.update(
        BOOKABLES=settings,
        SQLALCHEMY_DATABASE_URI=url,
        SQLALCHEMY_ENGINE_OPTIONS={
            "pool_pre_ping": url.get_backend_name() != "sqlite",
            "max_overflow": 40,
            # The text of a database error goes to the log, and a query's values can be secrets.
            "hide_parameters": True,
        },
    )
    try:
        db.init_app(app)
    except ImportError as error:
        raise SetupError(
            f"The database driver is missing ({error}). Install Bookables' `postgresql` extra."
        ) from error
    app.teardown_appcontext(costly_requests.release)
    Migrate(app, db, directory=str(packaged("migrations")))
    with app.app_context():
        configure_engine(db.engine)
    return app


def create_headless_app(settings: Settings) -> Flask:
    """Creates an application without pages or API, for commands and background processes."""
    return configure(Flask("bookables"), settings)


def _database_url(settings: Settings) -> URL:
    if settings.outside_database_url is None:
        return URL.create("sqlite", database=str(settings.database_file))
    try:
        url = make_url(settings.outside_database_url)
    except (ArgumentError, ValueError):
        raise SetupError("BOOKABLES_DATABASE_URL is not a database URL.") from None
    if url.drivername == "postgres":
        url = url.set(drivername="postgresql")
    if url.get_backend_name() not in ("postgresql", "sqlite"):
        raise SetupError("BOOKABLES_DATABASE_URL must start with postgresql:// or sqlite://.")
    return url
