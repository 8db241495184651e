"""What pages and refusals offer can be taken, and they name the limits in the same words."""

import re
from datetime import datetime

import pytest
from sqlalchemy import select

from bookables.db import db, writing
from bookables.models.card_pools import CardPool
from bookables.models.hardware import Card, Node
from bookables.models.shares import ShareList
from bookables.models.templates import Template
from bookables.services.admin.sitefile.schema import BadSiteFile
from tests.capacity.two_gpus import HALF, WHOLE, set_columns, two_kinds_of_card
from tests.support.sites import at, campus, rule


def extensions_on(page):
    forms = re.findall(r'/extend"[^>]*>.*?name="minutes" value="(\d+)"', page.text, re.DOTALL)
    return [int(minutes) for minutes in forms]


@pytest.mark.parametrize(("forbid_time", "offered"), [(0, "17:10"), (30, "17:40"), (33, "17:40")])
def test_an_offer_is_round_and_can_be_taken_five_minutes_later(site, forbid_time, offered):
    site.apply(campus(rules=[rule(forbid_time=forbid_time, max_time=60, start_now=False)]))
    site.set_clock("17:02:40")

    nearest = site.refusal(1, "16:00", "17:00")["nearest"]
    (slot,) = site.api("u1", "GET", "/earliest?minutes=60")[1]["items"]

    assert datetime.fromisoformat(nearest["start"]) == at(offered)
    assert slot["start"] == nearest["start"]
    site.advance(300)
    assert site.api("u1", "POST", "/bookings", desktop="d1", **nearest)[0] == 201


def test_the_launch_dialog_and_a_refusal_keep_to_the_templates_profiles(site):
    site.apply(two_kinds_of_card())
    site.book(2, "08:00", "10:00")
    site.book(3, "08:00", "10:00")
    assert WHOLE in site.refusal(1, "09:00", "10:00")["detail"]

    set_columns(site, Template, profiles=[HALF])

    options = site.api("u1", "GET", "/desktops/d1/launch")[1]["items"]
    assert [option["case"] for option in options] == ["too_little_free", "not_offered"]
    assert site.api("u1", "POST", "/desktops/d1/launch", minutes=60, card_id=2)[0] == 422
    assert WHOLE not in site.refusal(1, "09:00", "10:00")["detail"]
    slots = {s["profile"]: s for s in site.api("u1", "GET", "/earliest?minutes=5")[1]["items"]}
    assert "No template" in slots[WHOLE]["why_not"]


def test_the_launch_dialog_checks_the_rule_of_each_profile(site):
    short = rule(
        "short", rule="big", forbid_time=0, max_time=30, start_now=True, share={"everyone": True}
    )
    document = two_kinds_of_card(resources=[{"profile": WHOLE, "rule": "big"}])
    site.apply(document | {"rules": [*document["rules"], short]})

    own, larger = site.api("u1", "GET", "/desktops/d1/launch?minutes=60")[1]["items"]
    status, refusal = site.api("u1", "POST", "/desktops/d1/launch", minutes=60, card_id=2)

    assert (own["case"], larger["case"]) == ("fits", "not_offered")
    assert "max time of 30 minutes" in larger["detail"]
    assert (status, refusal["code"]) == (409, "max_time")


def test_my_desktops_names_the_gpu_that_is_attached(site):
    site.apply(two_kinds_of_card())
    site.api("u1", "POST", "/desktops/d1/launch", minutes=60, card_id=2)
    site.work()

    text = " ".join(re.sub(r"<[^>]+>", " ", site.pages("u1").get("/").text).split())

    assert re.search(rf"GPU {WHOLE} Simulated 48 GiB · attached", text)
    assert f"Its usual GPU is {HALF}" in text


def test_start_now_is_not_offered_on_an_unreachable_node(site):
    site.apply(campus())
    set_columns(site, Node, error="No route to the node.")

    (slot,) = site.api("u1", "GET", "/earliest?minutes=60")[1]["items"]

    assert site.api("u1", "POST", "/desktops/d1/start", minutes=60)[1]["code"] == "capacity_unknown"
    assert (slot["start_now"], slot["start"]) == (False, at("08:05").isoformat())


@pytest.mark.parametrize(
    ("max_time", "next_start", "on_console", "on_its_page"),
    [
        (600, "14:00", [30, 30], [15, 30, 60]),
        (75, "14:00", [15, 15], [15]),
        (600, "11:20", [20, 20], [15, 20]),
        (600, "11:00", [], []),
    ],
)
def test_only_extensions_that_fit_are_offered(site, max_time, next_start, on_console, on_its_page):
    site.apply(campus(rules=[rule(forbid_time=0, max_time=max_time)]))
    booking = site.book(1, "10:00", "11:00")
    site.book(2, next_start, "14:30" if next_start == "14:00" else "12:00")
    site.jump("10:00")
    site.jump("10:50")
    pages = site.pages("u1")

    assert extensions_on(pages.get("/desktops/1/console")) == on_console
    assert extensions_on(pages.get(f"/bookings/{booking}")) == on_its_page
    for minutes in on_its_page[-1:]:
        assert "Extended" in pages.post(f"/bookings/{booking}/extend", minutes=minutes).text


def test_the_limits_have_the_names_that_refusals_use(site):
    site.apply(campus())
    pages = site.pages("u1")

    for path in ("/desktops/1/calendar", "/account/limits"):
        assert {"Forbid time", "Max time"} <= set(
            re.findall("<dt>(.*?)</dt>", pages.get(path).text)
        )


@pytest.mark.parametrize("forbid_time", [10, 60])
def test_a_forbid_time_that_is_too_short_names_the_setting_that_allows_it(site, forbid_time):
    with pytest.raises(BadSiteFile, match="allow_short_notice"):
        site.apply({"rules": [rule(forbid_time=forbid_time, max_time=120)]})


def close_by_mode(site):
    set_columns(site, Card, chosen_mode="exclusive")


def close_by_pool(site):
    with site.app.app_context(), writing():
        db.session.scalars(select(Card)).one().pool = CardPool(name="lab", share_list=ShareList())


def close_by_share(site):
    site.apply({"resources": [{"profile": WHOLE, "share": {"roles": ["manager"]}}]})


def close_by_memory(site):
    site.apply({"host_reserve_mib": 1000 * 1024})


@pytest.mark.parametrize(
    ("close", "reason"),
    [
        (close_by_mode, "No profile of its mode"),
        (close_by_pool, "Its pool, lab, is shared with nobody"),
        (close_by_share, "None of its profiles is shared"),
        (close_by_memory, "no memory for guests"),
    ],
)
def test_a_card_that_nobody_can_book_is_not_idle(site, close, reason):
    site.apply(campus())
    assert site.api("root", "GET", "/capacity/cards")[1]["items"][0]["use"] == "idle"

    close(site)

    (card,) = site.api("root", "GET", "/capacity/cards")[1]["items"]
    assert site.ask(1, "10:00", "11:00")[0] == 409
    assert (card["use"], reason in card["reason"]) == ("unschedulable", True)


def test_a_drained_nodes_card_is_not_shown_as_healthy(site):
    site.apply(campus())
    set_columns(site, Node, drained=True)

    assert site.api("root", "GET", "/cards/1")[1]["health"] == "unschedulable"
    for path in ("/admin/devices", "/admin/devices/1"):
        assert re.search(r"tag-state[^>]*>\s*Drained", site.pages("root").get(path).text)
