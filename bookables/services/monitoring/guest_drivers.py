"""Records whether each session's guest has NVIDIA's driver and a licence, as its node reports."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

from sqlalchemy import select

from bookables import clock
from bookables.db import db, require_writing
from bookables.models.bookings import Booking, GpuSession, GuestProblem
from bookables.models.hardware import Card
from bookables.services.hardware.allocation import Allocation
from hypervisor.helper.protocol import CardHealth, GuestHealth

# A guest gets this long to boot, load its driver and fetch its licence.
BOOT_TIME = timedelta(minutes=5)
# NVML gives one of these in place of a version until the guest's driver has loaded.
_NO_DRIVER = ("Not Available", "N/A", "")


def guests_of(booking: Booking, reading: CardHealth) -> list[GuestHealth]:
    """Returns the readings of the booking's vGPUs on this card."""
    names = {booking.desktop.uuid, *(device.uuid for device in booking.live_devices)}
    return [guest for guest in reading.guests if names & {guest.vm_id, guest.device_id}]


def record(allocations: Sequence[Allocation], readings: Mapping[Card, CardHealth]) -> list[Booking]:
    """Updates the sessions. Returns those whose virtual functions now look wedged."""
    require_writing()
    guests: dict[Booking, list[GuestHealth]] = defaultdict(list)
    for allocation in allocations:
        if reading := readings.get(allocation.card):
            for tenant in allocation.tenants:
                guests[tenant.booking] += guests_of(tenant.booking, reading)
    # A guest that is shutting down unloads its driver, which must not become its last word.
    open_sessions = {b: b.session for b in guests if b.is_open and b.session}
    for booking, session in open_sessions.items():
        _update(session, guests[booking])
    return [booking for booking, session in open_sessions.items() if _looks_wedged(session)]


def _update(session: GpuSession, guests: Sequence[GuestHealth]) -> None:
    for guest in guests:
        if guest.driver and guest.driver not in _NO_DRIVER:
            session.guest_driver = guest.driver[:80]
    problem = _problem_of(guests)
    if problem is None:
        session.guest_unready_since = session.guest_problem = None
        return
    now = clock.now()
    session.guest_unready_since = min(session.guest_unready_since or now, now)
    if now - session.guest_unready_since >= BOOT_TIME:
        session.guest_problem = problem


def _problem_of(guests: Sequence[GuestHealth]) -> GuestProblem | None:
    if any(guest.driver in _NO_DRIVER for guest in guests):
        return GuestProblem.NO_DRIVER
    return GuestProblem.NO_LICENCE if any(guest.licensed is False for guest in guests) else None


def _looks_wedged(session: GpuSession) -> bool:
    """Whether a driver that loaded in the desktop's last session has never loaded in this one.

    That is all that a wedged virtual function shows. A driver that broke in the guest looks the
    same, but costs only one function, since the next session has no working one before it.
    """
    never_loaded = session.guest_problem is GuestProblem.NO_DRIVER and not session.guest_driver
    if session.functions_avoided or not never_loaded:
        return False
    earlier = (
        select(GpuSession.guest_driver)
        .join(Booking)
        .where(Booking.desktop_id == session.booking.desktop_id, GpuSession.id < session.id)
        .order_by(GpuSession.id.desc())
    )
    return db.session.scalar(earlier.limit(1)) is not None
