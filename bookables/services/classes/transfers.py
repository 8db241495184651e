"""Decides whom a hand-out or a collection reaches, and records how it went for each of them.

`services/remote/class_files.py` moves the files.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.file_names import class_path_problem
from bookables.core.i18n import _
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.class_transfers import ClassTransfer, TransferKind, TransferState
from bookables.models.courses import Meeting
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.classes import live

MOST_SHOWN = 10


class Outcome(StrEnum):
    WAITING = "waiting"
    DONE = "done"
    # It was done, but with something that the teacher should know.
    NOTED = "noted"
    MISSED = "missed"


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    detail: str = ""


@dataclass(frozen=True)
class Student:
    username: str
    name: str
    # These are None unless the student's desktop has its seat on this date now.
    desktop_id: int | None
    booking_id: int | None


def students_of(actor: User, meeting_id: int, folder: str) -> list[Student]:
    """Returns everyone on the date's page. Raises unless the actor may use that folder now."""
    seats = live.attendance(actor, meeting_id)
    raise_if_invalid({"folder": class_path_problem(folder)})
    students = []
    for seat in seats:
        held = seat.booking if seat.booking and seat.booking.state is BookingState.ACTIVE else None
        ids = (held.desktop_id, held.id) if held else (None, None)
        students.append(Student(seat.person.username, seat.person.display_name, *ids))
    if not any(student.booking_id for student in students):
        raise Conflict(_("Files can be handed out and collected only during the class."))
    return students


def begin(
    actor: User, meeting_id: int, kind: TransferKind, path: str, students: Sequence[Student]
) -> int:
    """Records a transfer that has no results yet, and returns its id."""
    with writing():
        transfer = ClassTransfer(
            meeting_id=meeting_id,
            actor_id=actor.id,
            kind=kind,
            path=path,
            results=[{"person": each.name, "outcome": Outcome.WAITING} for each in students],
            started_at=clock.now(),
        )
        db.session.add(transfer)
        db.session.flush()
        return transfer.id


def log_for_student(transfer_id: int, student: Student, path: str) -> None:
    """Adds the transfer to the history of the student's booking, where they can read it."""
    with writing():
        transfer = db.session.get_one(ClassTransfer, transfer_id)
        booking = db.session.get_one(Booking, student.booking_id)
        collected = transfer.kind is TransferKind.COLLECTION
        key = "desktop_event.folder_collected" if collected else "desktop_event.file_handed_out"
        events.log(transfer.actor, Message(key, desktop=booking.desktop.name, path=path), booking)


def record(transfer_id: int, position: int, result: Result) -> None:
    """Records the result of the student at this position in the list that `begin` was given."""
    with writing():
        transfer = db.session.get_one(ClassTransfer, transfer_id)
        results = list(transfer.results)
        results[position] = results[position] | vars(result)
        transfer.results = results


def end(transfer_id: int, state: TransferState) -> None:
    with writing():
        db.session.get_one(ClassTransfer, transfer_id).state = state


def latest_transfers(meeting: Meeting) -> Sequence[ClassTransfer]:
    """Returns the date's last transfers, newest first."""
    query = select(ClassTransfer).filter_by(meeting_id=meeting.id).order_by(ClassTransfer.id.desc())
    return fetch_all(query.options(joinedload(ClassTransfer.actor)).limit(MOST_SHOWN))
