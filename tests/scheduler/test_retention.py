"""Old tasks and notices are deleted."""

from sqlalchemy import select

from bookables.models.notices_and_events import Event, Notice
from bookables.models.tasks import Task
from bookables.services.scheduler import retention
from tests.support.sites import campus


def test_old_tasks_and_notices_go_and_history_stays(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.jump("12:00")
    events = site.rows(select(Event.id))

    def left_on(day):
        site.set_clock(f"{day} 12:00")
        with site.app.app_context():
            retention.delete_old_rows()
        tasks = site.rows(select(Task.id).filter_by(booking_id=booking))
        return bool(tasks), bool(site.rows(select(Notice.id)))

    assert [left_on(day) for day in ("2027-05-29", "2027-05-31", "2027-08-29")] == [
        (True, True),
        (False, True),
        (False, False),
    ]
    assert set(site.rows(select(Event.id))) >= set(events)
    assert site.state(booking) == "missed"
