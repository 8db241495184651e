import base64
import hashlib
import hmac
import json
import os
import re
import signal
import time
from pathlib import Path

import pytest
from sqlalchemy import JSON, literal, select

from bookables.core.messages import Message
from bookables.db import writing
from bookables.models.deliveries import Delivery
from bookables.models.notices_and_events import Notice
from bookables.models.set_aside import SetAsideRow
from bookables.services.base import events
from bookables.services.notifications import deliveries, reminders
from tests.support import bad_rows
from tests.support.campus_servers import receiving_webhooks, silent_port
from tests.support.live import BOOKABLES
from tests.support.sites import at, campus, eventually, rule
from tests.support.teaching import book_class, school

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_proxy")]


def set_up(site, mail_settings):
    site.apply(campus(people=2))
    users = [{"username": name, "email": f"{name}@campus.test"} for name in ("root", "u1", "u2")]
    urgent = rule("urgent", priority=800, forbid_time=0, max_time=600, share={"users": ["u2"]})
    site.apply({"users": users, "rules": [urgent]})
    site.api("root", "PATCH", "/users/2", name="Zoë <b>")
    assert site.api("root", "PATCH", "/settings/mail", **mail_settings)[0] == 200


def deliver(site, after=5):
    """One round of a sender."""
    site.advance(after)
    with site.app.app_context():
        reminders.queue_reminders()
        for batch in deliveries.claim_due():
            deliveries.send(batch)


def alert(site):
    with site.app.app_context(), writing():
        events.notify_admins(
            "card_lost", Message("hardware.card_missing", node="<node-1>", card="A40 #1")
        )


def subjects(mailbox):
    return sorted((message["To"].split("@")[0], message["Subject"]) for message in mailbox.take())


def states(site):
    return [(d["state"], d["failures"]) for d in site.api("root", "GET", "/deliveries")[1]["items"]]


@pytest.mark.both_databases
class TestOnEachDatabase:
    def test_mail_follows_a_booking_s_life(self, site, mailbox):
        set_up(site, mailbox.settings)
        booking = site.book(1, "12:00", "13:00")
        deliver(site)
        (message,) = mailbox.take()
        assert message["Subject"] == "Your booking is confirmed"
        for words in ("Hello Zoë <b>,", "Mon 1 Mar, 12:00–13:00 (Europe/Madrid)"):
            assert words in message.get_content()
        assert f"https://gpu.campus.test/bookings/{booking}" in message.get_content()

        urgent = site.book(2, "12:00", "13:00", displace=True)
        deliver(site)
        assert site.notices("u1", "displaced")[0] in mailbox.messages[0].get_content()
        assert subjects(mailbox) == [
            ("u1", "Your booking has lost its seat"),
            ("u2", "Your booking is confirmed"),
        ]
        site.api("u2", "DELETE", f"/bookings/{urgent}")
        deliver(site)
        assert subjects(mailbox) == [("u1", "Your booking has a seat")]

        for moment, expected in (("11:29", 0), ("11:30", 1), ("11:31", 0)):
            site.set_clock(moment)
            deliver(site)
            assert subjects(mailbox) == [("u1", "Your booking starts soon")] * expected
        site.change(1, booking, start="12:30")
        site.set_clock("12:00")
        deliver(site)
        assert "12:30–13:00" in mailbox.take()[0].get_content()

        site.jump("13:01")
        alert(site)
        deliver(site)
        assert subjects(mailbox) == [
            ("root", "A fault needs attention"),
            ("u1", "A booking is in trouble"),
        ]


def test_people_get_what_they_chose_and_several_items_in_one_message(site, mailbox):
    set_up(site, mailbox.settings)
    site.pages("u2").post("/account/mail", reminder="y", reminder_minutes="180")
    assert site.api("u2", "PATCH", "/me/mail", reminder_minutes=7)[0] == 422
    site.book(1, "09:00", "10:00")
    site.book(1, "10:00", "11:00")
    site.book(2, "11:10", "12:00")
    deliver(site)
    assert subjects(mailbox) == [("u1", "2 bookings are confirmed")]
    deliver(site, after=600)
    assert subjects(mailbox) == [("u2", "Your booking starts soon")]


def test_a_floating_booking_is_mailed_when_made_and_when_fixed_but_not_when_moved(site, mailbox):
    set_up(site, mailbox.settings)
    site.book(1, "12:00", "13:00", finish_by=at("20:00").isoformat())
    deliver(site)
    (confirmation,) = mailbox.take()
    assert "to be finished by Mon 1 Mar, 20:00" in confirmation.get_content()
    assert "That may change" in confirmation.get_content()

    site.book(2, "12:00", "14:00")
    deliver(site)
    assert subjects(mailbox) == [("u2", "Your booking is confirmed")]
    site.jump("13:00")
    deliver(site)
    (fixed,) = (message for message in mailbox.take() if message["To"] == "u1@campus.test")
    assert fixed["Subject"] == "Your floating booking has its time"
    assert "Mon 1 Mar, 14:00–15:00" in fixed.get_content()


def test_a_class_is_confirmed_once_and_each_date_has_a_reminder(site, mailbox):
    site.apply(school())
    site.apply({"users": [{"username": "s01", "email": "s01@campus.test"}]})
    site.api("root", "PATCH", "/settings/mail", **mailbox.settings)
    book_class(site, head_start=10)
    deliver(site)
    assert subjects(mailbox) == [("s01", "Your booking is confirmed")]
    site.set_clock("2027-03-02 08:20")
    deliver(site)
    (reminder,) = mailbox.take()
    assert re.search("Starting soon: CAD, on .*Tue 2 Mar, 09:00–11:00", reminder.get_content())


def test_mail_waits_out_an_outage_and_what_went_stale_is_dropped(site, mailbox):
    set_up(site, mailbox.settings)
    mailbox.close()
    site.book(1, "08:40", "10:00")
    for seconds in (5, 5, 600):
        deliver(site, after=seconds)
    assert states(site) == [("pending", 2), ("pending", 1)]
    mailbox.start()
    site.set_clock("08:45")
    deliver(site)
    assert subjects(mailbox) == [("u1", "Your booking is confirmed")]
    assert states(site) == [("sent", 2), ("skipped", 1)]


def test_one_refused_address_holds_up_no_other(site, mailbox):
    set_up(site, mailbox.settings)
    mailbox.refusals = {"root@campus.test": "550 No such box", "u1@campus.test": "451 Later"}
    alert(site)
    site.book(1, "10:00", "11:00")
    site.book(2, "11:00", "12:00")
    deliver(site)
    assert states(site) == [("failed", 1), ("pending", 1), ("sent", 0)]
    pages = site.pages("root")
    assert "550: No such box" in pages.get("/admin/settings/deliveries").text
    mailbox.refusals = {}
    pages.post("/admin/settings/deliveries/1/retry")
    deliver(site, after=30)
    assert [name for name, _ in subjects(mailbox)] == ["root", "u1", "u2"]


@pytest.mark.parametrize(
    ("wrong", "words"),
    [({"secret": "wrong"}, "refuses the username"), ({"ca_certificate": ""}, "verify failed")],
)
def test_a_test_message_shows_what_is_wrong(site, mailbox, wrong, words):
    set_up(site, mailbox.settings | wrong)
    site.api("root", "POST", "/settings/mail/check")
    deliver(site)
    assert words in site.api("root", "GET", "/deliveries")[1]["items"][0]["error"]
    assert mailbox.messages == []


def test_after_a_change_of_key_nothing_is_sent_until_the_password_is_entered_again(
    site, mailbox, monkeypatch
):
    set_up(site, mailbox.settings)
    with receiving_webhooks() as receiver:
        site.api("root", "POST", "/webhooks", name="chat", url=receiver.url)
        monkeypatch.setenv("BOOKABLES_SECRET_KEY", "another")
        alert(site)
        deliver(site)
    errors = [one["error"] for one in site.api("root", "GET", "/deliveries")[1]["items"]]
    assert ["enter it again" in error for error in errors] == [True, True]
    assert mailbox.messages == receiver.calls == []

    site.api("root", "PATCH", "/settings/mail", secret=mailbox.settings["secret"])
    deliver(site, after=60)
    assert subjects(mailbox) == [("root", "A fault needs attention")]


def test_a_webhook_is_signed_retried_and_in_the_end_given_up(site):
    site.apply({"users": [{"username": "root", "role": "admin"}]})
    with receiving_webhooks() as receiver:
        secret = site.api("root", "POST", "/webhooks", name="chat", url=receiver.url)[1]["secret"]
        alert(site)
        for receiver.status in (307, 204, 204):
            deliver(site, after=31)
        (first, _), (headers, body) = receiver.calls
        assert first["Webhook-Id"] == headers["Webhook-Id"]
        signed = f"{headers['Webhook-Id']}.{headers['Webhook-Timestamp']}.{body.decode()}"
        mac = hmac.new(base64.b64decode(secret[6:]), signed.encode(), hashlib.sha256)
        assert headers["Webhook-Signature"] == f"v1,{base64.b64encode(mac.digest()).decode()}"
        assert abs(int(headers["Webhook-Timestamp"]) - time.time()) < 300
        assert json.loads(body)["type"] == "alert.card_lost"
        assert json.loads(body)["data"]["text"] == "<node-1> no longer reports A40 #1."
        assert json.loads(body)["data"]["message"]["values"]["node"] == "<node-1>"

        receiver.status = 500
        alert(site)
        for _ in range(12):
            deliver(site, after=9 * 3600)
    assert states(site) == [("sent", 1), ("failed", 11)]
    pages = site.pages("root")
    paths = ("settings/webhooks", "settings/deliveries", "events")
    shown = [pages.get(f"/admin/{path}").text for path in paths]
    shown.append(str(site.api("root", "GET", "/webhooks")))
    assert not any(word in "".join(shown) for word in (secret, receiver.url.split("/")[-1]))


def test_a_batch_has_one_sender_until_its_claim_lapses(site, monkeypatch):
    site.apply({"users": [{"username": "root", "role": "admin"}]})
    with receiving_webhooks() as receiver:
        site.api("root", "POST", "/webhooks", name="chat", url=receiver.url)
        alert(site)
        with site.app.app_context():
            with monkeypatch.context() as patch:
                patch.setattr(deliveries, "LEASE", -deliveries.LEASE)
                abandoned = deliveries.claim_due()
            assert deliveries.claim_due() == abandoned != []
            assert deliveries.claim_due() == []


@pytest.mark.long
def test_a_hanging_mail_server_delays_neither_a_start_nor_a_webhook(live, mailbox):
    with silent_port() as silent, receiving_webhooks() as receiver:
        live.start_redis()
        live.start("scheduler", *BOOKABLES, "scheduler")
        live.start("worker", *BOOKABLES, "worker")
        live.start_web(processes=1)
        # Its first child is its sender, which it must replace.
        worker = live.processes["worker"].pid
        children = Path(f"/proc/{worker}/task/{worker}/children")
        os.kill(int(eventually(children.read_text).split()[0]), signal.SIGKILL)
        set_up(live, mailbox.settings | {"port": silent.getsockname()[1]})
        live.api("root", "POST", "/webhooks", name="chat", url=receiver.url)
        eventually(lambda: live.desktop(1)["state"] == "stopped")
        live.api("root", "POST", "/settings/mail/check")
        silent.settimeout(60)
        with silent.accept()[0] as hanging:
            live.api("root", "POST", "/webhooks/1/check")
            live.api("u1", "POST", "/desktops/d1/start", minutes=30)

            def both_done():
                # A greeting that never ends keeps the sender waiting, on however slow a machine.
                hanging.sendall(b"220-wait\r\n")
                return receiver.calls and live.desktop(1)["state"] == "running"

            eventually(both_done)
            assert live.rows(select(Delivery.failures).filter_by(id=1)) == [0]
        eventually(lambda: states(live)[0] == ("pending", 1))
    live.api("root", "PATCH", "/settings/mail", **mailbox.settings)
    live.api("root", "POST", "/deliveries/1/retry")
    assert "This is a test" in eventually(mailbox.take)[0].get_content()


@pytest.mark.parametrize("message", [{"key": "no.such_key", "values": {}}, {"time": "never"}])
def test_a_delivery_that_cannot_be_worded_or_read_holds_up_no_other(site, mailbox, message):
    site.may_set_rows_aside = True
    set_up(site, mailbox.settings)
    site.book(1, "12:00", "13:00")
    with receiving_webhooks() as receiver:
        site.api("root", "POST", "/webhooks", name="chat", url=receiver.url)
        alert(site)
        (bad_call,) = site.rows(select(Delivery.id).where(Delivery.webhook_id.is_not(None)))
        bad_rows.change(site, Delivery, Delivery.id == bad_call, message=literal(message, JSON))
        bad_rows.change(site, Notice, message=literal(message, JSON))
        alert(site)

        deliver(site)

        assert "u1" in dict(subjects(mailbox))
        assert len(receiver.calls) == 1
    assert site.rows(select(Delivery.failures).filter_by(id=bad_call)) == [1]
    assert bad_call in site.rows(select(SetAsideRow.row_id))
