"""Every kind of admin's or teacher's change that can cost a booking, with random values.

Each function returns a `Change`. The site is the one in tests/bookings/test_random_histories.py.
"""

from collections.abc import Callable
from datetime import timedelta

from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from bookables.services.changes.campus_sign_in import sync_account
from bookables.services.people.campus_accounts import CampusPerson

STEP = timedelta(minutes=30)
# Makes a change, or with True its dry run. It returns the outcome for each booking by its id, or
# None where the product reports none.
Change = Callable[[bool], dict[int, str] | None]
EVERYONE = {"everyone": True}


def request(site, method, path, **options):
    def send(dry_run):
        headers = {"Authorization": f"Bearer {site.token('root')}"}
        query = options.get("query_string", {}) | {"dry_run": dry_run}
        response = site.app.test_client().open(
            f"/api/v1{path}", method=method, headers=headers, **options | {"query_string": query}
        )
        assert response.status_code in (200, 201, 204, 404, 409, 422), response.text
        if response.status_code == 204:
            return None
        return {each["booking_id"]: each["outcome"] for each in response.json.get("effects", ())}

    return send


def patch(site, path, **body):
    return request(site, "PATCH", path, json=body)


def some_id(site, random, path):
    return random.choice(site.api("root", "GET", path)[1]["items"] or [{"id": 999}])["id"]


def some_share(random):
    names = [f"u{n}" for n in random.sample(range(1, 13), 6)]
    return random.choice([{"users": names}, {"users": names, "roles": ["teacher"]}])


def ending_soon(site):
    return EVERYONE | {"expires": {"everyone:": (site.now + STEP / 3).isoformat()}}


def card(random):
    return f"/cards/{random.randint(1, 3)}"


def resource_share(site, random):
    return patch(
        site, f"/resources/{some_id(site, random, '/resources')}", share=some_share(random)
    )


def resource_expiry(site, random):
    return patch(site, f"/resources/{random.randint(1, 2)}", share=ending_soon(site))


def resource_rule(site, random):
    return patch(site, f"/resources/{some_id(site, random, '/resources')}", rule="exam")


def seat_cap(site, random):
    return patch(site, f"/resources/{random.randint(1, 2)}", seat_cap=random.randint(1, 2))


def rule_share(site, random):
    return patch(site, f"/rules/{some_id(site, random, '/rules')}", share=some_share(random))


def rule_timeout(site, random):
    return patch(site, "/rules/1", **{random.choice(["no_show_minutes", "idle_minutes"]): 10})


def rule_deletion(site, random):
    return request(site, "DELETE", f"/rules/{some_id(site, random, '/rules')}")


def role(site, random):
    return patch(site, f"/users/{some_id(site, random, '/users?role=teacher')}", role="user")


def membership(site, random):
    values = random.choice([{"groups": []}, {"category": "Art"}])
    return patch(site, f"/users/{some_id(site, random, '/users?group=lab')}", **values)


def group_deletion(site, _random):
    return request(site, "DELETE", "/groups/1")


def deactivation(site, random):
    return patch(site, f"/users/{random.randint(2, 15)}", active=False)


def profiles(site, random):
    return patch(
        site, f"/cards/{random.randint(1, 2)}", profiles=[f"A40-{random.choice([24, 48])}Q"]
    )


def pinned_plan(site, random):
    start, number = site.now.replace(second=0) + random.randint(1, 4) * STEP, random.randint(1, 3)
    offered = ["A100-40C", "A100-2-10C"] if number == 3 else ["A40-24Q", "A40-48Q"]
    times = {"start": start.isoformat(), "end": (start + random.randint(1, 4) * STEP).isoformat()}
    body = {"card_ids": [number], "profile": random.choice([None, *offered]), **times}
    return request(site, "POST", "/plans", json=body)


def planned_only(site, random):
    return patch(site, card(random), planned_only=True)


def mode(site, random):
    wanted = random.choice(["mig", "time_slicing", "exclusive"])
    return patch(site, "/cards/3", mode=wanted, now=random.random() < 0.5)


def card_pool(site, random):
    return patch(site, card(random), pool_id=2, now=random.random() < 0.5)


def pool_share(site, random):
    share = random.choice([some_share(random), ending_soon(site)])
    return request(site, "PUT", "/pools/1", json={"name": "Open", "share": share})


def card_loss(site, random):
    if random.random() < 0.5:
        return request(site, "POST", f"{card(random)}/fault")
    return patch(site, card(random), removed=True)


def fleet_share(site, random):
    return patch(site, "/fleets/1", share=random.choice([some_share(random), ending_soon(site)]))


def drain(site, _random):
    return request(site, "POST", "/fleets/1/drain", json={"node": "node-1"})


def host_reserve(site, _random):
    return patch(site, "/settings", host_reserve_mib=1_000_000)


def changeover(site, _random):
    return patch(site, "/settings", changeover_minutes=40)


def site_file(site, random):
    people = [{"username": f"u{n}", "category": "Art"} for n in random.sample(range(1, 13), 4)]
    resources = [{"profile": "A40-24Q", "share": some_share(random)}]

    def apply(dry_run):
        with site.app.app_context():
            report = apply_site(
                check_site({"users": people, "resources": resources}), dry_run=dry_run
            )
        return {effect.booking_id: effect.outcome for effect in report.change.effects}

    return apply


def roster(site, random):
    rows = "".join(f"u{n},Art,\n" for n in random.sample(range(1, 13), 5))
    options = {"data": f"username,category,groups\n{rows}", "query_string": {"replace_groups": 1}}
    return request(site, "POST", "/users/import", **options)


def campus_sign_in(site, _random):
    def sign_in(dry_run):
        if not dry_run and site.api("root", "GET", "/users/7")[1]["active"]:
            with site.app.app_context():
                sync_account(CampusPerson("ldap", "6", "u6"))

    return sign_in


def group_members(site, random):
    names = [f"u{n}" for n in random.sample([1, 5, 7, 9], 2)]
    return patch(site, "/groups/1/members", add=names, remove=[random.choice(["u2", "u8"])])


def added_students(site, random):
    people = [f"u{n}" for n in random.sample(range(1, 13), random.randint(1, 2))]
    return without_effects(request(site, "POST", "/classes/1/students", json={"people": people}))


def joined_student(site, random):
    def join(dry_run):
        url = site.api("root", "PUT", "/classes/1/join-link", seats=4)[1]["url"]
        path, person = f"/classes/join?dry_run={dry_run}", f"u{random.randint(1, 12)}"
        if site.api("root", "GET", f"/users/{int(person[1:]) + 1}")[1]["active"]:
            assert site.api(person, "POST", path, secret=url.rpartition("/")[2])[0] in (200, 409)

    return join


def removed_student(site, random):
    members = site.api("root", "GET", "/classes/1/people")[1]["items"]
    body = {"people": [random.choice(members)["username"] if members else "s01"]}
    return without_effects(request(site, "POST", "/classes/1/students/remove", json=body))


def without_effects(change):
    """Wraps a teacher's change, whose preview names people and dates instead of bookings."""

    def make(dry_run):
        change(dry_run)

    return make


def undo_shortages(site):
    """Undoes the two changes that leave nobody a seat, so that a history stays eventful."""
    site.api("root", "PATCH", "/settings", host_reserve_mib=2048)
    site.api("root", "POST", "/fleets/1/undrain", node="node-1")


# Each short history makes the changes of one group. The long histories mix the groups.
GROUPS = [
    [resource_share, role, pinned_plan, rule_timeout, host_reserve, added_students],
    [resource_expiry, membership, pool_share, card_loss, changeover, removed_student],
    [site_file, profiles, mode, rule_share, fleet_share, joined_student],
    [campus_sign_in, roster, card_pool, seat_cap, drain, group_members],
    [deactivation, group_deletion, planned_only, resource_rule, rule_deletion],
]
