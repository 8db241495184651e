"""Admins change who is in a group on its page, and see what that does first."""

from bookables import clock
from bookables.db import writing
from bookables.services.changes.campus_sign_in import sync_account
from bookables.services.people import users
from bookables.services.people.campus_accounts import CampusPerson
from tests.support.admin_api import admin
from tests.support.sites import campus

PAGE = "/admin/groups/1/members"


def members(site):
    return [user["username"] for user in admin(site, "GET", "/users?group=lab")["items"]]


def test_a_change_of_members_is_reviewed_and_costs_the_bookings_that_rested_on_it(site):
    site.apply(campus(profile="A40-12Q"))
    site.apply({"resources": [{"profile": "A40-12Q", "share": {"groups": ["lab"]}}]})
    pages = site.pages("root")
    review = pages.post(PAGE, people="u1, nobody", pick="u2").text
    assert "2 people join lab: u1, u2." in review
    assert "left out: nobody." in review
    assert members(site) == []
    assert "Added 2 people." in pages.confirm(PAGE, people="u1, nobody", pick="u2").text
    assert "No active account matches: nobody." in pages.post(PAGE, people="nobody").text

    booking = site.book(1, "2027-03-02 09:00", "2027-03-02 10:00")
    removal = f"{PAGE}/{admin(site, 'GET', '/users?group=lab')['items'][0]['id']}/remove"
    assert "will be cancelled" in pages.post(removal).text
    pages.confirm(removal)
    assert (members(site), site.state(booking)) == (["u2"], "cancelled")
    pages.confirm(PAGE, people="u2", removing="1")
    assert members(site) == []


def test_a_removal_that_a_campus_mapping_will_undo_says_so(site):
    site.apply(campus())
    admin(site, "POST", "/group-mappings", directory_group="staff", group="lab")
    with site.app.app_context():
        sync_account(CampusPerson("ldap", "7", "ona", groups=["staff"]))
    admin(site, "PATCH", "/groups/1/members", add=["u1"])
    shown = admin(site, "PATCH", "/groups/1/members?dry_run=true", remove=["ona", "u1"])
    assert shown["notes"][-1].endswith("have also left its directory group: ona.")
    assert members(site) == ["u1", "ona"]


def test_a_category_whose_people_are_all_erased_counts_as_empty(site):
    site.apply(campus())
    site.apply({"users": [{"username": "ona", "category": "Art"}]})

    def art():
        return next(c for c in admin(site, "GET", "/categories")["items"] if c["name"] == "Art")

    path = f"/categories/{art()['id']}"
    assert site.api("root", "DELETE", path)[0] == 409
    with site.app.app_context(), writing():
        users.get_user("ona").erased_at = clock.now()
    assert (art()["members"], site.api("root", "DELETE", path)[0]) == (0, 204)
