"""Sites on which bookings run commands."""

from uuid import uuid4

from sqlalchemy import update

from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.templates import Template
from bookables.services.bookings import commands
from hypervisor.model import LOCAL_URI, PRIVATE_NETWORK
from tests.support.guest_site import GuestSite
from tests.support.inline import InlineSite


def give_command(site, booking_id, command):
    """Skips the checks, so that a desktop on a simulated node can have one."""
    with site.app.app_context(), writing():
        booking = db.session.get_one(Booking, booking_id)
        commands.store(booking.owner, booking, command)


def allow_commands(site):
    """Makes a simulated site's desktops pass for real ones. No task may be run after this."""
    with site.app.app_context(), writing():
        db.session.execute(update(Node).values(uri=LOCAL_URI))
        db.session.execute(update(Template).values(network=PRIVATE_NETWORK))


class InlineGuestSite(InlineSite, GuestSite):
    """Real domains with stand-in guests, whose site works only when the test says so."""


def change_boot_id(guest):
    """Makes a stand-in guest look as if it had booted again. It shares this computer's kernel."""
    new = guest.folder / str(uuid4())
    new.write_text(f"{new.name}\n")
    guest.run("mount", "--bind", new, "/proc/sys/kernel/random/boot_id")
