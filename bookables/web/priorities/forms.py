"""The form for a priority rule."""

from dataclasses import fields

from wtforms import BooleanField
from wtforms.validators import Optional

from bookables.core.i18n import lazy_gettext
from bookables.services.priorities.rules import RuleDraft
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField, optional_number
from bookables.web.people.share_picker import ShareField


class RuleForm(Form):
    name = TextField(
        lazy_gettext("Name"),
        [REQUIRED],
        description=lazy_gettext("People see it when a limit stops them."),
    )
    description = TextField(
        lazy_gettext("Description"), description=lazy_gettext("A note on whom it is for, and why.")
    )
    family = TextField(
        lazy_gettext("Rule"),
        [REQUIRED],
        description=lazy_gettext(
            "The family that it competes in. Each resource names one; most use “default”."
        ),
    )
    priority = NumberField(
        lazy_gettext("Priority"),
        [REQUIRED],
        description=lazy_gettext("Of the rules shared with a person, the highest applies."),
    )
    forbid_time = NumberField(
        lazy_gettext("Forbid time"), [REQUIRED], description=lazy_gettext("The least notice.")
    )
    max_time = NumberField(
        lazy_gettext("Max time"),
        [REQUIRED],
        description=lazy_gettext("The longest booking, extensions included."),
    )
    max_items = NumberField(
        lazy_gettext("Max items"),
        [REQUIRED],
        description=lazy_gettext(
            "The most desktops with a GPU at once, for all of its people together."
        ),
    )
    start_now = BooleanField(
        lazy_gettext("Allow Start now"),
        description=lazy_gettext("Skips the forbid time, and takes only free seats."),
    )
    cooldown = NumberField(
        lazy_gettext("Cool-down"),
        [REQUIRED],
        description=lazy_gettext("The least time between uses of Start now."),
    )
    idle_minutes = optional_number(
        lazy_gettext("Idle timeout"),
        lazy_gettext("Warns, then ends a session whose GPU is measured idle. Empty means never."),
    )
    no_show_minutes = optional_number(
        lazy_gettext("Release no-shows after"),
        lazy_gettext(
            "A seat that nobody has claimed by then goes to the waiting list. Empty means never."
        ),
    )
    no_gpu_minutes = optional_number(
        lazy_gettext("Longest run"),
        lazy_gettext("Enough to fetch files between bookings. Empty allows no such start."),
    )
    no_gpu_items = NumberField(
        lazy_gettext("At once"),
        [Optional()],
        description=lazy_gettext("For all of its people together."),
    )
    max_upcoming = optional_number(
        lazy_gettext("Upcoming bookings"), lazy_gettext("The most that have not yet started.")
    )
    max_gpus = optional_number(
        lazy_gettext("GPUs at once"), lazy_gettext("The most that one person holds at one instant.")
    )
    weekly_hours = optional_number(
        lazy_gettext("GPU hours a week"), lazy_gettext("Weeks start on Monday, in the site's zone.")
    )
    days_ahead = optional_number(
        lazy_gettext("Days ahead"), lazy_gettext("How far ahead a booking may start.")
    )
    share = ShareField(lazy_gettext("Shared with"))

    def draft(self) -> RuleDraft:
        values = {field.name: self[field.name].data for field in fields(RuleDraft)}
        if values["no_gpu_items"] is None:
            del values["no_gpu_items"]
        return RuleDraft(**values)
