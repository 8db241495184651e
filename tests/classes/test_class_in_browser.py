"""Chromium books a term, and a teacher runs its first class on real domains."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import fill, go, press, see, serious_findings, signed_in
from tests.support.sites import eventually
from tests.support.teaching import close_site, dates, school, seats

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_a_teacher_books_a_term_and_watches_a_student(live, chromium):
    live.apply(school(2, uri="local", people=0))
    close_site(live, "2027-03-30", "Spring holiday")
    live.serve(workers=1)
    with signed_in(chromium, live, "t1") as page:
        page.get_by_role("link", name="Classes").click()
        page.get_by_role("link", name="New class").click()
        page.get_by_label("Name", exact=True).fill("CAD")
        page.get_by_label("Group").select_option("cad")
        page.get_by_label("Last day").fill("2027-06-08")
        page.get_by_role("button", name="Preview the dates").click()
        expect(page.get_by_text("Choose at least one day of the week.")).to_be_visible()
        page.get_by_text("Tue", exact=True).click()
        page.get_by_role("button", name="Preview the dates").click()
        expect(page.get_by_role("heading", name="14 of 15 dates possible")).to_be_visible()
        expect(page.get_by_role("listitem").filter(has_text="30 Mar")).to_contain_text("Spring")
        assert serious_findings(page) == []
        page.get_by_label("Tue 8 Jun").uncheck()
        page.get_by_role("button", name="Book 13 dates").click()
        expect(page.get_by_text("Booked 13 dates.")).to_be_visible()
        assert [one["seats"] for one in dates(live)] == [*[2] * 4, 0, *[2] * 9, 0]

        page.get_by_role("link", name="Next class").click()
        eventually(lambda: live.api("s02", "GET", "/desktops/cad-s02")[1]["state"] == "stopped")
        (disk,) = live.settings.home.rglob(f"*{desktop_uuid(live, 's02')}.qcow2")
        disk.unlink()
        page.get_by_role("button", name="Check now").click()
        expect(page.get_by_role("listitem").filter(has_text="s02")).to_contain_text("is missing")
        assert seats(live)["s01"]["problem"] is None
        assert "cad-s02: The desktop's disk" in eventually(lambda: live.notices("t1", "failure"))[0]

        live.set_clock("2027-03-02 08:51")
        expect(page.locator("#up")).to_have_text("1")
        with signed_in(chromium, live, "s01") as student:
            student.get_by_role("link", name="Open", exact=True).click()
            page.bring_to_front()
            expect(page.locator("#connected")).to_have_text("1")
            page.get_by_role("link", name="Console of s01").click()
            expect(page.locator("#console")).to_have_attribute("data-link", "connected")
            watched = student.get_by_text("Teacher 1 is connected to this desktop")
            expect(watched).to_be_visible()
            page.get_by_role("link", name="Back to the class").click()
            expect(watched).to_have_count(0)
        expect(page.locator("#connected")).to_have_text("0")
        assert seats(live)["s01"]["claimed"]


@pytest.mark.long
def test_a_teacher_fills_a_class_by_search_from_a_file_and_by_its_link(live, chromium):
    live.apply(school(0, people=3))
    live.apply({"users": [{"username": "npuig", "name": "Núria Puig"}]})
    live.serve(workers=1)
    listed = {"name": "list.csv", "mimeType": "text/csv", "buffer": b"Login ID,Name\nu1,A\nzz,B\n"}
    with signed_in(chromium, live, "t1") as page:
        go(page, "Classes", "New class")
        fill(page, Name="CAD", Last_day="2027-03-16")
        page.get_by_text("Tue", exact=True).click()
        press(page, "Preview the dates")
        press(page, "Book 3 dates")
        go(page, "Add students")
        page.get_by_label("Search for someone").fill("nuria")
        press(page, "Núria Puig npuig")
        see(page, "Every date has room for them.")
        assert serious_findings(page) == []
        press(page, "Add 1 student")

        go(page, "Add students")
        page.get_by_label("Or take the list from a file").set_input_files(listed)
        press(page, "Read the file")
        expect(page.get_by_role("listitem").filter(has_text="1 unknown")).to_contain_text("zz")
        press(page, "Add 1 student")

        go(page, "Join link")
        press(page, "Turn the link on")
        see(page, "2 of 30 seats taken")
        with signed_in(chromium, live, "u2", viewport={"width": 390, "height": 800}) as student:
            student.goto(page.locator("#secret").inner_text())
            assert serious_findings(student) == []
            press(student, "Join as u2")
            see(student, "You have joined CAD.")

        go(page, "People and desktops")
        page.get_by_role("row").filter(has_text="npuig").get_by_role(
            "button", name="Remove"
        ).click()
        page.locator("#confirm-yes").click()
        see(page, "Removed 1 student")
    assert list(seats(live)) == ["u1", "u2"]


def desktop_uuid(live, username):
    return live.api(username, "GET", f"/desktops/cad-{username}")[1]["uuid"]
