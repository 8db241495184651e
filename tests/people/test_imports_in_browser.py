import pytest
from playwright.sync_api import expect

from tests.people.test_roster_columns import TWO_LOGINS
from tests.people.test_roster_import import ROOT
from tests.series.test_closed_days import PAGE, calendar
from tests.support.browser import press, serious_findings, signed_in

pytestmark = [pytest.mark.slow, pytest.mark.long]


def upload(page, path, name, data):
    page.goto(path)
    file = {"name": name, "mimeType": "text/plain", "buffer": data}
    page.locator("[type=file]").set_input_files(file)
    press(page, "Preview")


def test_an_admin_chooses_a_roster_s_columns_and_a_calendar_s_events(live, chromium):
    live.apply({"users": [ROOT]})
    live.start_web(processes=1)
    with signed_in(chromium, live, "root") as page:
        upload(page, "/admin/people/import", "staff.csv", TWO_LOGINS.encode())
        expect(page.get_by_role("alert")).to_contain_text("could each be the username")
        page.get_by_label("SamAccountName").select_option("username")
        page.get_by_label("UserPrincipalName").select_option("email")
        press(page, "Show the preview")
        expect(page.get_by_role("cell", name="email mpla@campus.test")).to_be_visible()
        assert serious_findings(page) == []
        press(page, "Import 1 person")
        press(page, "Invite them", "link")
        expect(page.get_by_role("link", name="mpla", exact=True)).to_be_visible()

        events = "SUMMARY:Exams|DTSTART:20280110", "SUMMARY:Break|DTSTART:20280410|DURATION:P5D"
        upload(page, f"{PAGE}/import", "year.ics", calendar(*events))
        press(page, "Untick all")
        expect(page.get_by_role("button", name="Close 0 days")).to_be_disabled()
        page.get_by_label("Break").check()
        assert serious_findings(page) == []
        press(page, "Close 5 days")
        expect(page.get_by_role("cell", name="Break")).to_have_count(5)
