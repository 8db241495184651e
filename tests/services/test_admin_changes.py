"""An admin's changes to cards, plans and people, and their effect on bookings."""

import pytest

from tests.support.sites import at, campus


def admin(site, method, path, **body):
    status, answer = site.api("root", method, path, **body)
    assert status < 300, answer
    return answer


def outcomes(answer):
    return {effect["booking_id"]: effect["outcome"] for effect in answer["effects"]}


def plan(site, profile, start, end, cards=(1,), query="", **more):
    times = {"start": at(start).isoformat(), "end": at(end).isoformat()}
    return site.api(
        "root", "POST", f"/plans{query}", card_ids=cards, profile=profile, **times, **more
    )


def plans(site, until="2027-05-01 00:00"):
    window = f"from={at('00:00').isoformat()}&to={at(until).isoformat()}"
    return admin(site, "GET", f"/plans?{window}")["items"]


def task(site, kind):
    return admin(site, "GET", f"/tasks?kind={kind}")["items"][-1]


@pytest.fixture
def three_bookings(site):
    """On card 1: one running, one that fits on card 2, and one that does not."""
    site.apply(campus())
    made = [site.book(1, "09:00", "10:00"), site.book(2, "12:00", "13:00")]
    made.append(site.book(3, "14:00", "15:00"))
    site.apply(campus(cards=2))
    plan(site, None, "14:00", "15:00", cards=[2])
    site.jump("09:00")
    return made


def test_disabling_a_profile_previews_then_moves_what_fits_and_tells_the_rest(site, three_bookings):
    running, fits, lost = three_bookings
    wanted = {running: "finishes", fits: "moved", lost: "displaced"}

    assert outcomes(admin(site, "PATCH", "/cards/1?dry_run=true", profiles=[])) == wanted
    assert (site.state(lost), site.notices("u3", "displaced")) == ("confirmed", [])
    assert outcomes(admin(site, "PATCH", "/cards/1", profiles=[])) == wanted

    site.work()
    assert (site.state(lost), len(site.notices("u3", "displaced"))) == ("displaced", 1)
    assert (site.state(running), task(site, "delete_profile")["state"]) == ("active", "pending")
    site.jump("09:58")
    site.jump("12:00")
    assert task(site, "delete_profile")["state"] == "done"
    assert site.desktop(2)["gpus"][0]["card_id"] == 2


def test_removing_a_card_ends_its_session(site, three_bookings):
    running, fits, lost = three_bookings

    answer = admin(site, "PATCH", "/cards/1", removed=True)
    site.run_until("09:00:15")

    assert outcomes(answer) == {running: "ended", fits: "moved", lost: "displaced"}
    assert (site.state(running), site.devices()) == ("finished", [])
    assert task(site, "remove_card")["state"] == "done"
    assert admin(site, "GET", "/resources")["items"][0]["seats"] == 1


def test_an_enabled_profile_becomes_a_resource(site):
    site.apply(campus(cards=2))
    for card in (1, 2):
        admin(site, "PATCH", f"/cards/{card}", profiles=["A40-48Q", "A40-8Q"])
    site.work()

    found = admin(site, "GET", "/resources")["items"][0]
    keys = ("profile", "model", "vram_mib", "cards", "seats")
    assert [found[key] for key in keys] == ["A40-8Q", "NVIDIA A40", 8192, 2, 12]
    assert task(site, "enable_profile")["note"] == "6 seats."


def test_the_cap_on_seats_binds_and_lowering_it_drops_the_newest(site):
    site.apply(campus(profile="A40-4Q"))
    site.book(1, "10:00", "11:00")
    newest = site.book(2, "10:00", "11:00")
    admin(site, "PATCH", "/resources/1", seat_cap=2)

    assert "At most 2" in site.refusal(3, "10:30", "11:30")["detail"]
    assert outcomes(admin(site, "PATCH", "/resources/1", seat_cap=1)) == {newest: "displaced"}


def test_a_pinned_plan_holds_its_card_and_overlaps_are_refused(site):
    site.apply(campus(also=["A40-4Q"]))
    assert plan(site, "A40-4Q", "10:00", "12:00")[0] == 201

    assert site.refusal(1, "11:00", "13:00")["code"] == "no_capacity"
    assert site.ask(1, "12:00", "13:00")[0] == 201
    assert "overlaps another plan" in plan(site, None, "11:59", "12:30")[1]["detail"]
    assert "not enabled" in plan(site, "A40-8Q", "15:00", "16:00")[1]["detail"]
    assert [(p["kind"], p["profile"], p["booked"], p["offered"]) for p in plans(site)] == [
        ("pinned", "A40-4Q", 0, 12),
        ("automatic", "A40-48Q", 1, 1),
    ]


def test_a_planned_only_card_is_bookable_only_inside_its_plans(site):
    site.apply(campus())
    outside = site.book(2, "15:00", "16:00")
    (plan_id,) = plan(site, "A40-48Q", "10:00", "12:00")[1]["plan_ids"]

    assert outcomes(admin(site, "PATCH", "/cards/1", planned_only=True)) == {outside: "displaced"}
    assert site.refusal(1, "11:00", "12:01")["code"] == "no_capacity"
    inside = site.book(1, "11:00", "12:00")
    shorter = admin(site, "PATCH", f"/plans/{plan_id}?dry_run=1", end=at("11:30").isoformat())
    assert outcomes(shorter) == outcomes(admin(site, "DELETE", f"/plans/{plan_id}"))
    assert site.state(inside) == "displaced"


def test_a_weekly_plan_keeps_its_wall_clock_time(site):
    site.apply(campus())
    made = plan(site, None, "2027-03-23 09:00", "2027-03-23 11:00", weekly_until="2027-04-06")[1]

    assert [p["start"][5:16] for p in plans(site)] == ["03-23T08:00", "03-30T07:00", "04-06T07:00"]
    admin(site, "DELETE", f"/plans/{made['plan_ids'][1]}?following=true")
    assert len(plans(site)) == 1


@pytest.mark.parametrize(
    ("until", "problem"),
    [("2027-03-20", "from the first"), ("9999-12-31", "weeks later"), ("2027-03-28", "not exist")],
)
def test_weeks_that_cannot_be_planned_are_refused(site, until, problem):
    site.apply(campus())
    start = "2027-03-21 02:30" if problem == "not exist" else "2027-03-21 04:00"
    refusal = plan(site, None, start, "2027-03-21 05:00", weekly_until=until)[1]
    assert (problem in refusal["fields"]["weekly_until"], plans(site)) == (True, [])


def test_a_plan_does_not_cut_into_a_running_session(site):
    site.apply(campus())
    site.book(1, "09:00", "11:00")
    site.jump("09:00")

    assert "d1 is running" in plan(site, None, "10:00", "12:00")[1]["detail"]


def test_a_failing_task_can_be_retried_and_a_future_one_cannot_be_run(site):
    site.apply(campus())
    site.book(1, "10:00", "11:00")
    site.controls().fail_create(site.cards()[0].uid, times=1)
    site.jump("10:00")
    failing, future = task(site, "prepare"), task(site, "stop")
    assert (failing["attempts"], failing["action"], future["action"]) == (1, "retry", None)

    assert site.api("root", "POST", f"/tasks/{future['id']}/run")[0] == 409
    admin(site, "POST", f"/tasks/{failing['id']}/run")
    site.work()

    assert (task(site, "prepare")["attempts"], site.desktop(1)["state"]) == (2, "running")


def test_deactivating_ends_access_and_bookings_and_keeps_history(site):
    site.apply(campus())
    running, later = site.book(1, "09:00", "10:00"), site.book(1, "12:00", "13:00")
    site.jump("09:00")
    pages = site.pages("u1")

    answer = admin(site, "PATCH", "/users/2", active=False)
    site.work()

    assert outcomes(answer) == {running: "ended", later: "cancelled"}
    assert (site.api("u1", "GET", "/me")[0], pages.get("/").request.path) == (401, "/login")
    assert (site.state(running), site.devices()) == ("finished", [])
    assert site.api("root", "PATCH", "/users/1", active=False)[0] == 409
    assert site.api("root", "PATCH", "/users/1", role="user")[0] == 422


def test_a_deactivated_person_leaves_the_waiting_list_for_good(site):
    site.apply(campus())
    held, waiting = site.book(2, "10:00", "11:00"), site.book(1, "10:00", "11:00", wait=True)

    assert outcomes(admin(site, "PATCH", "/users/2", active=False)) == {waiting: "cancelled"}
    admin(site, "PATCH", "/users/2", active=True)
    site.api("u2", "DELETE", f"/bookings/{held}")
    assert site.state(waiting) == "cancelled"


def test_a_manager_cannot_hand_out_more_than_their_category_has(site):
    site.apply(campus())
    users = [
        {"username": "boss", "role": "manager"},
        {"username": "u3", "category": "physics", "groups": ["fast lane"]},
    ]
    site.apply({"users": users})
    site.give_password("u1")

    def change(**values):
        status, body = site.api("boss", "PATCH", "/users/2", **values)
        return list(body["fields"]) if status == 422 else status

    assert change(role="teacher", groups=["own group"]) == 200
    assert [change(role="admin"), change(category="physics")] == [["role"], ["category"]]
    assert change(groups=["Fast Lane"]) == ["groups"]
    assert site.api("boss", "POST", "/users/2/password")[0] == 403
    assert site.api("boss", "PATCH", "/users/5", groups=["own group"])[0] == 403


def test_the_event_log_has_who_what_and_both_values(site):
    site.apply(campus())
    admin(site, "PATCH", "/rules/1", max_time=90)

    event = admin(site, "GET", "/events?q=the rule")["items"][-1]

    assert (event["actor"], event["text"]) == ("root", "Changed the rule “default”")
    assert event["changes"] == {"max_time": [600, 90]}


@pytest.mark.parametrize("uri", ["qemu+ext:///system?command=/bin/true", "qemu+ssh://-oX/system"])
def test_a_uri_that_could_name_a_program_is_refused(site, uri):
    site.apply(campus())
    assert list(site.api("root", "POST", "/nodes", name="x", uri=uri)[1]["fields"]) == ["uri"]
