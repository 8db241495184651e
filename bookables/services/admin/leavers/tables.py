"""Says what erasing a person does to each column that refers to users.

A test fails until a new such column is in one of these lists. Add its rows to the export too.
"""

from bookables.models.bookings import Booking
from bookables.models.class_transfers import ClassTransfer
from bookables.models.command_runs import CommandRun
from bookables.models.courses import Course, Enrolment, co_teaching
from bookables.models.deliveries import Delivery
from bookables.models.desktops import Desktop
from bookables.models.disks import DiskOperation
from bookables.models.feeds import Feed
from bookables.models.notices_and_events import Event, Notice
from bookables.models.password_links import PasswordLink
from bookables.models.people import ApiToken, Identity, OtherUsername, SignIn, memberships
from bookables.models.shares import ShareEntry
from bookables.models.templates import Template, TemplateVersion
from bookables.models.uploads import Upload
from bookables.models.visits import ConsoleVisit

# The rows that refer to the person in one of these columns are deleted, in this order.
DELETED = (
    *(PasswordLink.user_id, PasswordLink.given_to_id, ApiToken.user_id, SignIn.user_id),
    *(Feed.user_id, OtherUsername.user_id, Identity.user_id, Upload.user_id, ConsoleVisit.user_id),
    *(memberships.c.user_id, co_teaching.c.user_id, Enrolment.user_id, ShareEntry.user_id),
    *(Delivery.user_id, Notice.user_id, Event.subject_id),
)
# These are set to None.
CLEARED = (Template.owner_id,)
# These go on referring to the account, which no longer says whose it was.
KEPT = (
    *(Booking.owner_id, Booking.made_by_id, Booking.organiser_id, CommandRun.set_by_id),
    *(Desktop.owner_id, DiskOperation.made_by_id, TemplateVersion.made_by_id),
    *(Course.teacher_id, ClassTransfer.actor_id, Event.actor_id),
)
