"""A site on which a desktop can have either of two GPUs."""

from sqlalchemy import update

from bookables.db import db, writing
from tests.support.sites import campus

HALF, WHOLE = "A40-24Q", "A40-48Q"


def set_columns(site, table, **values):
    with site.app.app_context(), writing():
        db.session.execute(update(table).values(**values))


def two_kinds_of_card(**more):
    """The first card offers only the desktops' own profile, and the second only a larger one."""
    document = campus(profile=HALF, **more)
    document["nodes"][0]["simulated_cards"].append({"model": "NVIDIA A40", "profiles": [WHOLE]})
    return document
