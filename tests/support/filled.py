"""A site with something of every kind in it, and copies of a site's rows."""

import sqlite3
from functools import partial

from sqlalchemy import select

from bookables.db import Base, db, writing
from tests.support.sites import at
from tests.support.teaching import book_class, school, tuesdays

FOREIGN_DOMAIN = "0b5f6a3e-7c1d-4e2a-9f40-5d8c2b7a1e63"
REPORT = {"gpus": [{"model": "NVIDIA A40", "vram_mib": 49152, "simulated": True}], "cpus": 8}


def fill(site):
    """Booking 1 is running and booking 2 is to come. Returns the secrets that were handed out.

    Nothing is sent to the addresses in it, since no sender runs.
    """

    def ok(username, method, path, **body):
        status, answer = site.api(username, method, path, **body)
        assert status < 300, (path, answer)
        return answer

    site.apply(school(cards=3, also=["A40-4Q"], fleets=[{"name": "lab"}]))
    site.apply({"users": [{"username": "boss", "role": "manager", "category": "art"}]})
    site.apply({"templates": [{"name": "CAD", "node": "node-1", "pool": "p", "volume": "v"}]})
    site.controls().add_foreign_domain("legacy", FOREIGN_DOMAIN)
    site.give_password("root")
    site.give_password("u1")
    site.book(1, "08:00", "11:00")
    site.book(1, "14:00", "15:00")
    ok("u2", "DELETE", f"/bookings/{site.book(2, '16:00', '17:00')}")
    book_class(site, last_day="2027-03-09")
    ok("u1", "POST", "/desktops/d1/series", **tuesdays("2027-03-09", start="18:00", end="19:00"))
    site.work()
    block = {"start": at("20:00").isoformat(), "end": at("21:00").isoformat()}
    ok("root", "POST", "/plans", card_ids=[3], profile=None, **block)
    ok("root", "POST", "/pools", name="spare")
    ok("root", "POST", "/closed-days", name="Holiday", first="2027-05-01")
    ok("root", "POST", "/group-mappings", directory_group="staff", role="teacher")
    ok("root", "PATCH", "/settings/ldap", bind_dn="cn=search", secret="the directory's password")
    ok("root", "POST", "/templates/2/versions", size=4096)
    ok("root", "POST", "/isos", name="debian.iso", size=4096)
    ok("root", "POST", "/me/feeds")
    secrets = {
        "feed": ok("u1", "POST", "/me/feeds")["url"].rpartition("/")[2],
        "webhook": ok("root", "POST", "/webhooks", name="chat", url="https://chat.test/")["secret"],
        "directory": "the directory's password",
    }
    ok("root", "POST", "/webhooks/1/check")
    used, secrets["join"] = (ok("root", "POST", "/fleets/1/tokens")["token"] for _ in range(2))
    joined = site.app.test_client().post(
        "/api/v1/agents",
        headers={"Authorization": f"Bearer {used}"},
        json={"name": "gpu-1", "fleet": "lab", "address": "simulated", "report": REPORT},
    )
    return secrets | {"agent": joined.json["credential"]}


def all_rows(site):
    with site.app.app_context():
        return {
            table.name: [
                row._asdict()
                for row in db.session.execute(select(table).order_by(*table.primary_key))
            ]
            for table in Base.metadata.sorted_tables
        }


def snapshot(site):
    """Returns a function that puts the database back as it is now."""
    if site.settings.outside_database_url:
        return partial(_put_back, site, all_rows(site))
    # Copying pages is far quicker than inserting rows.
    live, saved = sqlite3.connect(site.settings.database_file), sqlite3.connect(":memory:")
    live.execute("PRAGMA synchronous = OFF")
    live.backup(saved)
    return partial(saved.backup, live)


def _put_back(site, rows):
    with site.app.app_context(), writing():
        for table in reversed(Base.metadata.sorted_tables):
            db.session.execute(table.delete())
        for table in Base.metadata.sorted_tables:
            if rows[table.name]:
                db.session.execute(table.insert(), rows[table.name])
