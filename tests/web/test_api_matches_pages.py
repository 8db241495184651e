"""The API's routes for the demand export, a booking's history, and changing a webhook."""

from bookables.db import db
from bookables.models.deliveries import Webhook
from tests.support.admin_api import admin
from tests.support.forms import error_beside
from tests.support.sites import campus


def test_the_api_exports_the_same_demand_as_the_page(site):
    site.apply(campus())
    site.book(1, "10:00", "11:00")
    site.refusal(2, "10:00", "11:00")
    client, token = site.app.test_client(), {"Authorization": f"Bearer {site.token('root')}"}
    exported = client.get("/api/v1/demand.csv", headers=token).text
    later = client.get("/api/v1/demand.csv?from=2027-03-02T00:00:00Z", headers=token).text

    assert exported == site.pages("root").get("/admin/demand.csv").text
    assert (len(exported.splitlines()), len(later.splitlines())) == (3, 1)


def test_an_owner_reads_the_history_of_a_booking(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    admin(site, "DELETE", f"/bookings/{booking}?reason=Exams")
    history = site.api("u1", "GET", f"/bookings/{booking}/history")[1]["items"]

    assert [event["actor"] for event in history] == ["u1", "root"]
    assert "Exams" in history[-1]["text"]


def test_a_corrected_webhook_keeps_its_secret(site):
    site.apply(campus(people=0))
    made = admin(site, "POST", "/webhooks", name="caht", url="https://caht.campus.test/a")
    pages, path = site.pages("root"), "/admin/settings/webhooks/1"

    assert error_beside(pages.post(path, name="chat", url="ftp://chat.campus.test/"), "url")
    assert "Saved chat." in pages.post(path, name="chat", url="").text
    changed = admin(site, "PATCH", "/webhooks/1", url="https://chat.campus.test/b")
    assert (changed["name"], changed["host"]) == ("chat", "chat.campus.test")
    with site.app.app_context():
        stored = db.session.get_one(Webhook, 1)
        assert (stored.secret, stored.url) == (made["secret"], "https://chat.campus.test/b")
