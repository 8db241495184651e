"""The form for a priority rule."""

from dataclasses import fields

from wtforms import BooleanField
from wtforms.validators import Optional

from bookables.services.priorities.rules import RuleDraft
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField, optional_number
from bookables.web.people.share_picker import ShareField


class RuleForm(Form):
    name = TextField("Name", [REQUIRED], description="People see it when a limit stops them.")
    description = TextField("Description", description="A note on whom it is for, and why.")
    family = TextField(
        "Rule",
        [REQUIRED],
        description="The family that it competes in. Each resource names one; most use “default”.",
    )
    priority = NumberField(
        "Priority",
        [REQUIRED],
        description="Of the rules shared with a person, the highest applies.",
    )
    forbid_time = NumberField("Forbid time", [REQUIRED], description="The least notice.")
    max_time = NumberField(
        "Max time", [REQUIRED], description="The longest booking, extensions included."
    )
    max_items = NumberField(
        "Max items",
        [REQUIRED],
        description="The most desktops with a GPU at once, for all of its people together.",
    )
    start_now = BooleanField(
        "Allow Start now", description="Skips the forbid time, and takes only free seats."
    )
    cooldown = NumberField(
        "Cool-down", [REQUIRED], description="The least time between uses of Start now."
    )
    idle_minutes = optional_number(
        "Idle timeout", "Warns, then ends a session whose GPU is measured idle. Empty means never."
    )
    no_show_minutes = optional_number(
        "Release no-shows after",
        "A seat that nobody has claimed by then goes to the waiting list. Empty means never.",
    )
    no_gpu_minutes = optional_number(
        "Longest run", "Enough to fetch files between bookings. Empty allows no such start."
    )
    no_gpu_items = NumberField(
        "At once", [Optional()], description="For all of its people together."
    )
    max_upcoming = optional_number("Upcoming bookings", "The most that have not yet started.")
    max_gpus = optional_number("GPUs at once", "The most that one person holds at one instant.")
    weekly_hours = optional_number("GPU hours a week", "Weeks start on Monday, in the site's zone.")
    days_ahead = optional_number("Days ahead", "How far ahead a booking may start.")
    share = ShareField("Shared with")

    def draft(self) -> RuleDraft:
        values = {field.name: self[field.name].data for field in fields(RuleDraft)}
        if values["no_gpu_items"] is None:
            del values["no_gpu_items"]
        return RuleDraft(**values)
