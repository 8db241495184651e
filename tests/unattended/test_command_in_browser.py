"""A booking's command, on its pages in Chromium."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.command_runs import CommandRun
from tests.support.browser import fill, go, press, serious_findings, signed_in
from tests.support.sites import campus
from tests.support.unattended import allow_commands

pytestmark = [pytest.mark.slow, pytest.mark.long]
SCRIPT = "cd ~/thesis\npython train.py --title '<b>second try</b>'"
BOOT = "0f0e0d0c-0000-4000-8000-000000000000"


def record(site, **values):
    """Stands in for the worker, whose part test_running_commands.py covers."""
    with site.app.app_context(), writing():
        db.session.execute(update(Booking).values(state="active"))
        db.session.execute(update(CommandRun).values(**values))


def test_it_is_added_removed_and_followed_on_the_bookings_page(live, chromium):
    live.apply(campus())
    allow_commands(live)
    live.start_web(1)
    live.book(1, "10:00", "12:00")
    with signed_in(chromium, live, "u1") as page:
        card = page.locator("#command")
        page.goto("/bookings/1")
        go(page, "Add a command")
        fill(page, Command=SCRIPT)
        press(page, "Save")
        expect(card).to_contain_text(SCRIPT)
        assert live.api("u1", "GET", "/bookings/1/command")[1]["command"] == SCRIPT
        press(page, "Remove")
        page.get_by_role("dialog").get_by_role("button", name="Remove").click()
        expect(card).to_contain_text("Add a command")

        live.api("u1", "PUT", "/bookings/1/command", command=SCRIPT)
        lines = "".join(f"epoch {n}: loss {1 / n:.4f} <i>{'=' * n}</i>\n" for n in range(1, 90))
        record(live, state="running", boot_id=BOOT, started_at=live.now, output=lines)
        expect(card).to_contain_text("epoch 89: loss 0.0112 <i>")
        expect(card.get_by_role("link", name="Change")).to_have_count(0)
        record(live, state="exited", exit_status=1, ended_at=live.now)
        expect(card).to_contain_text("Exit status 1")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert serious_findings(page) == []
