"""The search for the earliest free slot."""

import re

from tests.support.sites import at, campus, rule


def earliest(site, query):
    items = site.api("u1", "GET", f"/earliest?{query}")[1]["items"]
    return [(slot["profile"], slot["start"] or slot["why_not"]) for slot in items]


def test_the_earliest_slot_is_the_first_gap_that_is_long_enough_on_any_profile(site):
    document = campus(rules=[rule(forbid_time=60, max_time=600, start_now=False)])
    small = {"model": "NVIDIA A40", "profiles": ["A40-4Q"]}
    document["nodes"].append({"name": "node-2", "uri": "simulated", "simulated_cards": [small]})
    site.apply(document)
    site.book(2, "09:30", "11:00")
    site.book(3, "13:00", "18:00")

    def moment(text):
        return at(text).isoformat()

    assert earliest(site, "minutes=120") == [
        ("A40-4Q", moment("09:05")),
        ("A40-48Q", moment("11:00")),
    ]
    assert earliest(site, "minutes=121&min_vram_gib=5") == [("A40-48Q", moment("18:00"))]
    assert earliest(site, "minutes=5&min_vram_gib=80") == []
    assert "max time" in earliest(site, "minutes=601")[0][1]

    pages = site.pages("u1")
    page = pages.get("/earliest?length=3&unit=hours&min_vram_gib=48").text
    start = re.search(r'name="start" value="(\d+)"', page)[1]
    assert "18:00" in pages.post("/desktops/1/earliest", start=start, minutes="180").text
    assert earliest(site, "minutes=180&min_vram_gib=48") == [("A40-48Q", moment("21:00"))]
    assert pages.get("/earliest?length=0&unit=days").status_code == 422


def test_a_free_seat_is_offered_now_where_the_rule_allows_that(site):
    site.apply(campus())

    (slot,) = site.api("u1", "GET", "/earliest?minutes=60")[1]["items"]

    assert (slot["start_now"], slot["desktop"]) == (True, "d1")
