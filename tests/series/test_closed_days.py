import io
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr
from icalendar import vRecur

from bookables.services.series import closed_days
from bookables.services.series.calendar_repeats import RuleExpander
from bookables.services.series.closed_days_import import days_of, find_holidays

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


def test_a_range_is_reopened_at_once(site, pages):
    pages.post(PAGE, name="Break", first="2027-03-22", last="2027-03-28")
    backwards = {"reopen": "1", "reopen-first": "2027-03-24", "reopen-last": "2027-03-01"}
    assert "cannot be before the first" in pages.post(PAGE, **backwards).text
    assert "Reopened 3 days." in pages.post(PAGE, **backwards | {"reopen-last": "2027-03-26"}).text
    path = "/closed-days?first=2027-03-23&last=2027-03-27"
    opened = {"opened": {"2027-03-23": "Break", "2027-03-27": "Break"}}
    assert site.api("root", "DELETE", f"{path}&dry_run=true")[1] == opened
    assert site.api("root", "DELETE", path)[1] == opened
    assert list(closed(site)) == ["2027-03-22", "2027-03-28"]


def test_only_the_chosen_events_close_the_site(site, pages):
    data = calendar(
        "SUMMARY:Term begins|DTSTART:20270906",
        "SUMMARY:Local feast|DTSTART:20270911",
        "SUMMARY:Broken|DTSTART:20270931",
        "SUMMARY:Winter break|DTSTART:20271224",
    )
    preview = upload(pages, data)
    assert "Its DTSTART cannot be read." in preview.text
    assert "Tick at least one" in pages.post(preview.request.path, choosing="1").text
    pages.post(preview.request.path, choosing="1", event="2")
    assert closed(site) == {"2027-09-11": "Local feast"}

    def send(event):
        headers = {"Authorization": f"Bearer {site.token('root')}"}
        path = f"/api/v1/closed-days/import?event={event}"
        return pages.client.post(path, data=data, headers=headers)

    assert send("Summer").status_code == 422
    report = send("winter break").json
    assert report["new"] == {"2027-12-24": "Winter break"}
    assert [event["chosen"] for event in report["events"]] == [False, False, True]
    assert report["events"][0]["days"] == ["2027-09-06"]
    assert [event["name"] for event in report["skipped"]] == ["Broken"]


def days_in(data):
    holidays = find_holidays(data, ZoneInfo("Europe/Madrid"), date(2027, 3, 1))
    return sorted(day.day for day in days_of(holidays.events))


FLAG = "X-MICROSOFT-CDO-ALLDAYEVENT:TRUE"
ONE_DAY = [
    "DTSTART:20270610",
    "DTSTART;TZID=Asia/Tokyo:20270610|DTEND:|RRULE:",
    "DTSTART:20270610|DTSTART:20270610|DTEND:20270610",
    "DTSTART;VALUE=DATE:20270610|DTEND:20270610T080000Z",
    "DTSTART;VALUE=DATE:20270610|DURATION:PT8H",
    "DTSTART;VALUE=DATE:20270610T000000",
    "DTSTART:20270610T000000|DTEND:20270610T000000",
    "DTSTART:20270610T0000|DTEND:20270610T2400",
    "DTSTART:20270610T000100|DTEND:20270610T235900",
    "DTSTART:20270609T220000Z|DURATION:PT23H59M",
    f"DTSTART:20270610T080000|DTEND:20270610T170000|{FLAG}",
]
TWO_DAYS = [
    "DTSTART:2027-06-10|DTEND:2027-06-12",
    "DTSTART:20270610|DURATION:P2D",
    "DTSTART:20270610|DTEND:20270611T235959Z",
    "DTSTART:20270610|DTEND:20270611T220000Z",
    "DTSTART:20270610T000000|DTEND;VALUE=DATE:20270612",
    "DTSTART:20270610T000000Z|DTEND:20270611T235900Z",
    f"DTSTART:20270610T040000Z|DTEND:20270612T040000Z|{FLAG}",
    f"DTSTART:20270609T150000Z|DTEND:20270611T150000Z|{FLAG}",
]


@pytest.mark.parametrize("event", [*ONE_DAY, *TWO_DAYS])
def test_an_all_day_event_is_read_in_its_loose_forms(event):
    assert days_in(calendar(event)) == ([10] if event in ONE_DAY else [10, 11])


def test_repeated_properties_and_ids_lose_no_event():
    data = calendar(
        "UID:same|DTSTART:20270601",
        "UID:same|DTSTART:20270602",
        "UID:revised|DTSTART:20270603",
        "UID:revised|SEQUENCE:1|DTSTART:20270604T040000Z|DURATION:P1D",
    )
    header = b"CALSCALE:GREGORIAN\r\nX-WR-TIMEZONE:America/New_York\r\n" * 2
    assert days_in(data.replace(b"VERSION", header + b"VERSION")) == [1, 2, 4]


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
    for reason in ("does not last a whole day", "is cancelled", "has no day from today on"):
        assert f"It {reason}." in preview.text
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
        (calendar("SUMMARY:X|DTSTART:soon"), "“X”: Its DTSTART cannot be read"),
        (calendar(f"{day}|RRULE:FREQ=SECONDLY"), "repeats within a day"),
        (calendar(f"{day}|DTEND;VALUE=DATE:20370401"), "more than 366 days"),
        (calendar(f"{day}|RRULE:FREQ=DAILY;INTERVAL=0"), "interval below 1"),
        (calendar(f"{day}|RRULE:FREQ=DAILY;BYMONTHDAY={'1,' * 100}1"), "longer than 200"),
        (calendar(day + "|RRULE:FREQ=YEARLY" * 201), "more than 200 repeating events"),
        (calendar(*[f"{day}|RRULE:FREQ=DAILY"] * 10), "more than 20,000 dates"),
        (calendar("DTSTART:00020101|RRULE:FREQ=DAILY;BYSETPOS=2"), "more than 1,500,000 steps"),
        (calendar(f"{day}|RDATE:{'20270402,' * 50_000}20270402"), "more than 50,000 dates"),
        (calendar(day + "|X-A:b" * 150_000), "more than 150,000 lines"),
        (calendar(), "No event lasts a whole day"),
    ]:
        answer = upload(pages, data)
        assert (answer.status_code, cause in answer.text) == (422, True), cause


@pytest.mark.parametrize(
    "rule", ["DAILY;BYMONTH=2;BYMONTHDAY=30", "DAILY;INTERVAL=7;BYDAY=MO", "WEEKLY;BYSETPOS=2"]
)
def test_rules_that_never_occur_add_no_days_and_leave_the_rest_usable(site, pages, rule):
    never = [f"SUMMARY:Never|DTSTART;VALUE=DATE:20260101|RRULE:FREQ={rule}"] * 10
    preview = upload(pages, calendar(*never, "SUMMARY:Real|DTSTART;VALUE=DATE:20270401"))
    pages.post(preview.request.path)
    assert closed(site) == {"2027-04-01": "Real"}


def test_the_rules_of_a_files_own_time_zone_are_not_expanded(site, pages):
    zone = (
        "BEGIN:VTIMEZONE|TZID:Ours|BEGIN:STANDARD|DTSTART:16010101T000000|RRULE:FREQ=SECONDLY"
        "|TZOFFSETFROM:+0100|TZOFFSETTO:+0100|END:STANDARD|END:VTIMEZONE|BEGIN:VEVENT"
    )
    data = calendar("SUMMARY:X|DTSTART;TZID=Ours:20270601T000000|DTEND;TZID=Ours:20270602T000000")
    preview = upload(pages, data.replace(b"BEGIN:VEVENT", zone.replace("|", "\r\n").encode()))
    pages.post(preview.request.path)
    assert closed(site) == {"2027-06-01": "X"}


def test_a_repeating_event_keeps_its_end_its_exceptions_and_its_moved_dates(site, pages):
    midnight = ";TZID=Europe/Madrid:202703{}T000000"
    data = calendar(
        "UID:a|SUMMARY:A|DTSTART;VALUE=DATE:20270503|RRULE:FREQ=WEEKLY;UNTIL=20270524"
        "|EXDATE;VALUE=DATE:20270510",
        "UID:a|SUMMARY:Moved|RECURRENCE-ID;VALUE=DATE:20270517|DTSTART;VALUE=DATE:20270518",
        f"SUMMARY:B|DTSTART{midnight.format(22)}|DTEND{midnight.format(23)}"
        "|RRULE:FREQ=WEEKLY;UNTIL=20270404T220000Z",
    )
    pages.post(upload(pages, data).request.path)
    assert closed(site) == {
        **dict.fromkeys(("2027-03-22", "2027-03-29", "2027-04-05"), "B"),
        **{"2027-05-03": "A", "2027-05-18": "Moved", "2027-05-24": "A"},
    }


@pytest.mark.parametrize("year", [1604, 1970, 2027])
@pytest.mark.parametrize(
    "rule",
    [
        "YEARLY;BYMONTH=11;BYDAY=4TH",
        "YEARLY;INTERVAL=3;BYWEEKNO=1,53;BYDAY=MO,SU",
        "YEARLY;BYMONTH=2;BYMONTHDAY=-1",
        "MONTHLY;INTERVAL=5;BYDAY=MO,FR;BYSETPOS=-1",
        "WEEKLY;INTERVAL=9;COUNT=2500",
        "DAILY;INTERVAL=100;COUNT=212",
    ],
)
def test_a_rule_gives_the_dates_that_dateutil_finds_in_the_real_years(rule, year):
    first, last, start = map(datetime.fromisoformat, ("2026-03-01", "2033-01-01", f"{year}-01-05"))
    expected = rrulestr(f"FREQ={rule}", dtstart=start).between(first, last, inc=True)
    expander = RuleExpander(first.date(), last.date())
    assert expander.dates(start, vRecur.from_ical(f"FREQ={rule}")) == expected
