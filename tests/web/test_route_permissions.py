"""Walks every route as each kind of visitor. A new route fails here until it is classified."""

from fnmatch import fnmatch

import pytest
from flask import url_for

from tests.support.sites import at, campus
from tests.support.teaching import book_class, students, tuesdays
from tests.support.unattended import give_command

# The objects that the routes name all belong to u1, of the category "art".
PUBLIC = ["static", "auth.sign_in", "status.healthz", "status.readyz", "openapi.spec"]
# They show or change only the visitor's own things.
ANYONE = [
    *("api_templates.list_templates", "api_guests.*_ssh_keys"),
    *("api_guests.get_footprint", "api_guests.find_earliest", "living.keys", "living.find_slot"),
    *("auth.sign_out", "status.banner", "inbox.*", "desktops.mine", "desktops.create"),
    *("account.limits", "account.edit", "account.password", "account.tokens"),
    *("bookings.first_calendar", "api_bookings.list_bookings", "api_bookings.get_availability"),
    *("api_desktops.list_desktops", "api_desktops.create_desktop"),
    *("api_account.*_account", "api_account.change_password", "api_account.get_limits"),
    *("api_account.list_*", "api_account.create_token", "api_account.mark_notices_read"),
    *("classes.index", "api_classes.list_classes"),
]
# Only the owner, not even an admin.
PRIVATE = ["account.revoke", "api_account.revoke_token"]
# The owner, their manager and admins. Others are told that it does not exist.
OWNER = [
    *("launch.show", "monitoring.session", "monitoring.remove", "api_devices.get_session_use"),
    *("api_devices.*_desktop", "api_devices.list_launch_options"),
    "api_templates.get_template",
    *(
        "living.rdp",
        "living.take_slot",
        "living.reset",
        "living.data_disk",
        "api_templates.save_as_template",
    ),
    *("api_guests.reset_desktop", "api_guests.add_data_disk", "api_guests.choose_console"),
    *("api_guests.get_connection", "api_guests.get_rdp_file", "templates.save_desktop"),
    *("desktops.show", "desktops.console", "desktops.start_now", "desktops.power"),
    *("desktops.delete", "bookings.book", "bookings.events", "bookings.show", "bookings.drag"),
    *("bookings.extend", "bookings.end", "bookings.restart", "api_bookings.create_booking"),
    *("api_bookings.get_booking", "api_bookings.change_booking", "api_bookings.end_booking"),
    *("api_bookings.allow_restart", "api_desktops.get_desktop", "api_desktops.delete_desktop"),
    *("api_desktops.start_desktop", "api_desktops.stop_desktop"),
    *("bookings.check_in", "api_bookings.check_in", "series.*", "api_series.*"),
]
# Its teachers and admins. Others are told that it does not exist.
TEACHER = [
    *("classes.show", "classes.people", "classes.edit", "classes.add_*", "classes.delete*"),
    *("live_class.*", "api_classes.get_*", "api_classes.add_*", "api_classes.*_all"),
    *("api_classes.change_class", "api_classes.end_term", "api_classes.delete_*"),
    *("classes.reset", "api_classes.reset_desktops"),
]
# Lists, cut to a manager's category.
STAFF = [
    *("priorities.computed", "all_bookings.*", "scheduler.index", "event_log.index"),
    *("people.index", "people.create", "api_priorities.list_priorities"),
    *("api_people.list_users", "api_people.create_user", "api_operations.list_*"),
]
# Admins, and the manager of the category that it concerns.
OWN_STAFF = [
    *("people.edit", "people.reset_password", "people.set_active", "scheduler.run"),
    *("api_people.get_user*", "api_people.change_user", "api_people.reset_password"),
    "api_operations.run_task",
]
ADMIN = [
    "status.prometheus",
    "bookings.export_demand",
    *("devices.*", "pools.*", "monitoring.dashboard", "monitoring.index", "api_devices.*_card*"),
    *("api_devices.*_pool*", "api_devices.*_node*"),
    *("api_storage.*", "api_templates.c*_template", "api_templates.delete_*", "storage.*"),
    *("api_templates.*_version", "api_templates.upload_image", "templates.[!s]*", "templates.show"),
    *("capacity.*", "api_capacity.*", "api_fleets.*"),
    *("priorities.index", "priorities.edit", "priorities.delete", "resources.*", "planning.*"),
    *("site_settings.*", "share_picker.*", "people.*circle*", "desktops.adopt"),
    *("api_priorities.*rule*", "api_resources.*", "api_planning.*", "api_operations.*settings"),
    *("api_people.*_categories", "api_people.*_groups"),
    # And teachers.
    *("classes.create", "api_classes.create_class"),
]
ANYONE += ["account.mail_choices", "feeds.index", "api_calendars.list_*"]
ANYONE += ["api_calendars.create_feed", "api_calendars.*_mail_choice"]
PRIVATE += ["feeds.revoke", "api_calendars.revoke_feed"]
TEACHER += ["api_calendars.create_class_feed"]
STAFF += ["roster.upload", "api_roster.*"]
ADMIN += ["servers.*", "webhooks.*", "api_campus.*", "people.expect_identity"]
ADMIN += ["closed_days.index", "closed_days.upload", "closed_days.delete"]
ADMIN += ["api_calendars.close_days", "api_calendars.import_*", "api_calendars.reopen_day"]
ADMIN += ["nodes.*", "api_nodes.*", "api_domains.*", "api_demand.*"]
OWNER += ["api_desktops.change_desktop", "api_bookings.get_booking_history"]
OWNER += ["unattended.*", "api_bookings.*_command"]
OWNER += ["terminal.show", "files.show", "rdp.show"]
OWNER += ["apps.show", "sizes.edit", "disks.*", "api_isos.set_discs", "api_disks.*_operation*"]
OWNER += ["api_disks.*_restore_point*", "api_disks.restore_desktop", "api_disks.prepare_download"]
OWNER += ["deleted.bring_back", "api_disks.bring_back_desktop"]
ANYONE += ["deleted.index", "api_disks.list_deleted_desktops"]
TEACHER += ["classes.edit_desktops", "api_classes.change_class_desktops"]
ADMIN += ["isos.*", "api_isos.*_iso*", "disk_moves.*", "disk_imports.upload"]
ADMIN += ["self_tests.*", "api_selftests.*"]
ADMIN += ["deleted.purge", "api_disks.purge_desktop"]
PUBLIC += ["language.choose", "passwords.*", "saml.receive", "saml.metadata"]
ANYONE += ["reports.show", "api_reports.get_*", "api_reports.export_*", "api_reports.list_terms"]
TEACHER += ["class_members.*", "api_class_members.*_students", "api_class_members.*_join_link"]
TEACHER += ["api_class_members.add_from_list"]
STAFF += ["invitations.*", "api_invitations.*", "roster.done"]
ADMIN += ["reports.prices", "reports.*term*", "api_reports.change_*", "api_reports.*_term"]
ADMIN += ["group_members.*", "api_groups.*", "api_class_members.search_people"]
ADMIN += ["leavers.*", "api_leavers.*", "api_calendars.reopen_days"]
# Open to all, but they need the provider's word, or a feed's secret.
SINGLE_SIGN_ON = ["auth.go_to_provider", "auth.come_back", "saml.start"]
BY_SECRET = ["feeds.read"]
# Anyone who is signed in, with the secret of a class's join link.
JOINING = ["joining.join", "api_class_members.join_class"]
# For hosts, whose tokens are their own.
HOSTS = ["api_agents.*"]
LET_IN = None
# What another user, another category's manager and an admin get.
EXPECTED = [
    (PUBLIC, (LET_IN, LET_IN, LET_IN)),
    (ANYONE, (LET_IN, LET_IN, LET_IN)),
    (PRIVATE, (404, 404, 404)),
    (OWNER, (404, 404, LET_IN)),
    (TEACHER, (404, 404, LET_IN)),
    (STAFF, (403, LET_IN, LET_IN)),
    (OWN_STAFF, (403, 404, LET_IN)),
    (HOSTS, (401, 401, 401)),
    (ADMIN, (403, 403, LET_IN)),
    (SINGLE_SIGN_ON, (403, 403, 403)),
    (BY_SECRET + JOINING, (404, 404, 404)),
    # Only whoever handed the file in.
    (["roster.preview"], (403, 404, 404)),
    (["closed_days.preview", "disk_imports.preview"], (403, 403, 404)),
]
SPAN = {"start": at("14:00").isoformat(), "end": at("15:00").isoformat()}
# Valid bodies, for the routes that read theirs before they check who asks.
BODIES = {
    "api_devices.*e_pool": {"name": "other"},
    "api_devices.launch_desktop": {"minutes": 5, "card_id": 1},
    "api_devices.set_node_exporter": {"exporter": None},
    "api_disks.save_restore_point": {"name": "now"},
    "api_guests.add_data_disk": {"gib": 1},
    "api_calendars.close_days": {"name": "Holiday", "first": "2027-05-01"},
    "api_bookings.create_booking": {"desktop": "d1", **SPAN},
    "api_bookings.change_booking": SPAN,
    "api_bookings.set_command": {"command": "true"},
    "api_classes.create_class": tuesdays(name="new", group="cad", template="t", profile="p"),
    "api_classes.add_dates": tuesdays(),
    "api_class_members.*_students": {"people": ["s01"]},
    "api_class_members.save_join_link": {"seats": 5},
    "api_class_members.join_class": {"secret": "1"},
    "api_reports.*_term": {"name": "Autumn", "first_day": "2027-09-01", "last_day": "2027-12-20"},
    "api_classes.extend_all": {"minutes": 5},
    "api_series.create_series": tuesdays(),
    "api_priorities.create_rule": {"name": "new"},
    "api_people.add_to_*": {"name": "new"},
    "api_people.rename_in_*": {"name": "renamed"},
}
QUERIES = {
    "api_class_members.search_people": "?q=abc",
    "api_calendars.reopen_days": "?first=2027-05-01&last=2027-05-02",
}
# Public routes that have nothing to give without a link's secret, or until SAML is set up.
EMPTY_HANDED = {"passwords.choose": {410}, "saml.metadata": {404}}
WISHES = {
    "devices.set_faulty": "restore",
    "class_members.end_join_link": "off",
    "class_members.edit": "add",
    "class_members.upload": "add",
    "desktops.power": "off",
    "live_class.power": "off",
    "api_classes.act_on_all": "check",
    "people.set_active": "activate",
    "planning.set_planning": "automatic",
    "resources.set_removed": "keep",
}


def routes(site):
    """Those that delete something come last, and end with the node and then the person."""
    found = []
    for rule in site.app.url_map.iter_rules():
        known = {"name": "d1", "filename": "logo.svg", "kind": "groups", "user_id": 2}
        known |= {"wish": WISHES.get(rule.endpoint), "task_id": 2}
        known |= {"template_id": 2}
        if "class" in rule.endpoint:
            known["desktop_id"] = 4
        known |= {"server": "mail", "disk": "system"}
        if "bring_back" in rule.endpoint or "purge" in rule.endpoint:
            known["desktop_id"] = 5
        with site.app.test_request_context():
            path = url_for(rule.endpoint, **{name: known.get(name, 1) for name in rule.arguments})
        path += QUERIES.get(rule.endpoint, "")
        found += [(rule.endpoint, method, path) for method in rule.methods - {"HEAD", "OPTIONS"}]
    return sorted(found, key=lambda r: (deletes(*r), "erase" in r[0], "nodes." in r[0], r))


def deletes(endpoint, method, path):
    words = ("delete", "bring_back", "erase", "members.remove", "end_join_link")
    return method == "DELETE" or any(word in endpoint for word in words)


def expected(endpoint):
    found = [statuses for names, statuses in EXPECTED if any(fnmatch(endpoint, n) for n in names)]
    assert len(found) == 1, f"classify {endpoint} in exactly one list"
    return found[0]


@pytest.fixture(autouse=True)
def things(site):
    site.apply(campus())
    users = [
        {"username": "u1", "name": "Secret Name", "category": "art", "groups": ["painters"]},
        {"username": "boss", "role": "manager", "category": "physics"},
    ]
    site.apply({"users": users})
    site.book(1, "08:00", "11:00")
    site.work()
    give_command(site, 1, "echo painters")
    site.api("root", "POST", "/pools", name="lab")
    site.api("u1", "POST", "/me/feeds")
    site.api("root", "POST", "/terms", name="Spring", first_day="2027-02-01", last_day="2027-06-30")
    # Nothing is posted to it, since no sender runs.
    site.api("root", "POST", "/webhooks", name="chat", url="https://chat.campus.test/")
    site.api("root", "POST", "/webhooks/1/check")
    site.api("root", "POST", "/plans", card_ids=[1], profile=None, **SPAN)
    image = {"node": "node-1", "pool": "p", "volume": "v"}
    site.apply({"templates": [{"name": "CAD", "share": {"roles": ["admin"]}, **image}]})
    site.api("root", "PATCH", "/templates/1", apps=[{"name": "App", "port": 1}])
    site.apply({"users": [{"username": "t1", "role": "teacher"}, *students(1, 1)]})
    book_class(site, profile="A40-48Q", last_day="2027-03-02")
    site.api("t1", "PUT", "/classes/1/join-link", seats=5)
    site.api("root", "POST", "/isos", name="debian.iso", size=4096)
    site.apply({"desktops": [{"name": "old", "owner": "u1", "profile": "A40-48Q"}]})
    site.work()
    site.api("u1", "DELETE", "/desktops/old")
    site.api("u1", "POST", "/desktops/d1/reset")
    site.work()


def test_anonymous_visitors_reach_only_the_public_routes(site):
    visitor = site.visitor()
    data = {"csrf_token": visitor.csrf_token()}
    for endpoint, method, path in routes(site):
        response = visitor.client.open(path, method=method, data=data)
        turned_away = response.status_code == 401 or "/login" in (response.location or "")
        # This page is for the provider's posts, and sends a mere visit to the sign-in page.
        if (endpoint, method) == ("saml.receive", "GET"):
            continue
        is_open = any(fnmatch(endpoint, name) for name in PUBLIC + SINGLE_SIGN_ON + BY_SECRET)
        assert turned_away != is_open, (method, path)


@pytest.mark.parametrize(("column", "username"), [(0, "u2"), (1, "boss"), (2, "root")])
def test_each_route_answers_as_it_is_classified(site, column, username):
    pages = site.pages(username)
    form = {"csrf_token": pages.csrf_token(), "minutes": "5"}
    bearer = {"Authorization": f"Bearer {site.token(username)}"}
    for endpoint, method, path in routes(site):
        wanted = expected(endpoint)[column]
        if endpoint == "auth.sign_out" or (endpoint, method) == ("auth.sign_in", "POST"):
            continue
        body = next((body for name, body in BODIES.items() if fnmatch(endpoint, name)), {})
        given = (
            {"json": body, "headers": bearer}
            if path.startswith(("/api", "/metrics"))
            else {"data": form}
        )
        response = pages.client.open(path, method=method, **given)
        if wanted is not LET_IN:
            assert response.status_code == wanted, (method, path)
        else:
            # Another route may have deleted the same thing first.
            gone = {404} if deletes(endpoint, method, path) else EMPTY_HANDED.get(endpoint, set())
            assert (
                response.status_code
                in {200, 201, 202, 204, 302, 303, 409, 422}
                | ({503} if "readyz" in path else set())
                | gone
            ), path
        if username != "root" and "openapi" not in path:
            assert not any(word in response.text for word in ("Secret Name", ">d1<", '"d1"')), path
            assert not any(word in response.text for word in (">u1<", '"u1"', "painters")), path
