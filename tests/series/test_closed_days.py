import io
from datetime import date

import pytest

from bookables.services.series import closed_days

PAGE = "/admin/settings/closed-days"


def calendar(*events):
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0"]
    for event in events:
        lines += ["BEGIN:VEVENT", *event.split("|"), "END:VEVENT"]
    return "\r\n".join([*lines, "END:VCALENDAR", ""]).encode()


def closed(site, last=date(2028, 12, 31)):
    with site.app.app_context():
        return {str(day): name for day, name in closed_days.between(date.min, last).items()}


@pytest.fixture
def pages(site):
    site.apply({"timezone": "Europe/Madrid", "users": [{"username": "root", "role": "admin"}]})
    return site.pages("root")


def upload(pages, data):
    return pages.post(f"{PAGE}/import", file=(io.BytesIO(data), "holidays.ics"))


def test_days_are_closed_and_reopened_by_hand(site, pages):
    backwards = pages.post(PAGE, name="Break", first="2027-03-25", last="2027-03-24")
    assert "cannot be before the first" in backwards.text
    pages.post(PAGE, name="Break", first="2027-03-24", last="2027-03-26")
    pages.post(f"{PAGE}/2/delete")
    assert closed(site) == {"2027-03-24": "Break", "2027-03-26": "Break"}


def test_a_campus_calendar_closes_the_days_that_it_covers_whole(site, pages):
    data = b"\xef\xbb\xbf" + calendar(
        "SUMMARY:Semana Santa\\, días|DTSTART;VALUE=DATE:20270325|DTEND;VALUE=DATE:20270327",
        "SUMMARY:May Day|DTSTART;VALUE=DATE:20200501|RRULE:FREQ=YEARLY",
        "SUMMARY:Outlook|DTSTART;TZID=Romance Standard Time:20270601T000000"
        "|DTEND;TZID=Romance Standard Time:20270602T000000",
        "SUMMARY:In UTC|DTSTART:20270609T220000Z|DTEND:20270610T220000Z",
        "SUMMARY:Meeting|DTSTART:20270615T090000Z|DTEND:20270615T100000Z",
        "SUMMARY:Called off|DTSTART;VALUE=DATE:20270701|STATUS:CANCELLED",
        "SUMMARY:Past|DTSTART;VALUE=DATE:20270101",
    ).replace("í".encode(), b"\xc3\r\n \xad")
    preview = upload(pages, data)
    assert "left out: 1, such as “Meeting”" in preview.text
    assert closed(site) == {}
    pages.post(preview.request.path)
    assert closed(site) == {
        **dict.fromkeys(("2027-03-25", "2027-03-26"), "Semana Santa, días"),
        **dict.fromkeys(("2027-05-01", "2028-05-01"), "May Day"),
        **{"2027-06-01": "Outlook", "2027-06-10": "In UTC"},
    }
    headers = {"Authorization": f"Bearer {site.token('root')}"}
    assert (
        pages.client.post("/api/v1/closed-days/import", data=data, headers=headers).json["new"]
        == {}
    )


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_calendar_that_is_not_utf_8_keeps_its_accents(site, pages, encoding):
    data = calendar("SUMMARY:Día de la Constitución|DTSTART;VALUE=DATE:20271206")
    preview = upload(pages, data.decode().encode(encoding))
    assert ("read as Windows-1252. Check “Día”" in preview.text) == (encoding == "cp1252")
    pages.post(preview.request.path)
    assert closed(site) == {"2027-12-06": "Día de la Constitución"}


def test_a_file_that_cannot_be_used_gets_its_cause_beside_the_field(pages):
    day = "SUMMARY:X|DTSTART;VALUE=DATE:20270401"
    for data, cause in [
        (b"date,name\n", "not an iCalendar file"),
        (calendar(day)[:-20], "cut short"),
        (calendar("SUMMARY:X|DTSTART:soon"), "The DTSTART of “X” cannot be read"),
        (calendar(f"{day}|RRULE:FREQ=SECONDLY"), "repeats within a day"),
        (calendar(f"{day}|DTEND;VALUE=DATE:20370401"), "more than 366 days"),
        (calendar(f"{day}|RRULE:FREQ=DAILY;INTERVAL=0"), "RRULE of “X”"),
        (calendar(), "No event lasts a whole day"),
    ]:
        answer = upload(pages, data)
        assert (answer.status_code, cause in answer.text) == (422, True), cause
