"""Changes the GPU, the size and the template of all of a class's desktops together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import select

from bookables import clock, costly_requests
from bookables.core.admission import StartKind, broken_limit
from bookables.core.i18n import _
from bookables.core.ledger import ALWAYS
from bookables.core.lifecycle import QUEUED, BookingState
from bookables.core.messages import Message
from bookables.core.placement import NEIGHBOURHOOD, arrange
from bookables.db import fetch_all, writing
from bookables.errors import Conflict, Invalid, Refused, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.courses import Course
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.models.templates import GuestSystem, Template
from bookables.services.base import events, task_schedule
from bookables.services.bookings import seat_moves, transitions, waiting_list
from bookables.services.capacity import snapshot
from bookables.services.capacity.seat_request import without_bookings
from bookables.services.desktops import desktop_sizes, desktops, resets, restore_points
from bookables.services.desktops.desktop_sizes import SIZES, Outcome
from bookables.services.people import teaching
from bookables.services.storage import templates

KEYS = ("template", "profile", *SIZES)


def sizes_of(course: Course) -> dict[str, int]:
    """Returns the sizes that a new desktop of the class gets."""
    template = course.template
    image = (template.current.capacity or 0) if template.current else 0
    return {
        "memory_mib": course.memory_mib or template.memory_mib,
        "vcpus": course.vcpus or template.vcpus,
        "disk_gib": max(course.disk_gib or 0, template.disk_gib or 0, -(-image >> 30)),
        "data_gib": course.data_gib,
    }


def check_sizes(actor: User, course: Course, sizes: Mapping[str, int]) -> None:
    """Checks new sizes. One desktop of a class may be as large as all of its teacher's own."""
    before = sizes_of(course)
    desktop_sizes.check_sizes(actor, sizes, before)
    after, category = {**before, **sizes}, course.teacher.category
    disk = next((key for key in ("data_gib", "disk_gib") if key in sizes), None)
    for key, amount, limit in (
        ("memory_mib", after["memory_mib"] / 1024, category.max_memory_gib),
        (disk, after["disk_gib"] + after["data_gib"], category.max_disk_gib),
    ):
        grows = key in sizes and key is not None and after[key] > before[key]
        if grows and limit is not None and amount > limit and not actor.is_admin:
            values = {"category": category.name, "limit": limit}
            if key == "memory_mib":
                problem = _(
                    "The limit for %(category)s is %(limit)s GiB of memory. Ask an admin.", **values
                )
            else:
                problem = _(
                    "The limit for %(category)s is %(limit)s GiB of disk. Ask an admin.", **values
                )
            raise Invalid({str(key): problem})


def change(
    actor: User, course_id: int, values: Mapping[str, Any], *, dry_run: bool = False
) -> Outcome:
    """Sets any of `KEYS`, all or nothing. Another template resets every desktop to it."""
    costly_requests.admit()
    with writing(dry_run=dry_run):
        course, outcome = teaching.get_taught_course(actor, course_id), Outcome()
        owned, before = fetch_all(teaching.desktops_of(course)), sizes_of(course)
        sizes = {key: values[key] for key in SIZES if values.get(key, before[key]) != before[key]}
        check_sizes(actor, course, sizes)
        old_template, old_resource = course.template, course.resource
        if values.get("template", old_template.name) != old_template.name:
            course.template = _usable_template(course, values["template"])
        if values.get("profile", old_resource.profile) != old_resource.profile:
            course.resource = desktop_sizes.open_resource(course.teacher, values["profile"])
        changes = events.assign(course, sizes)
        if course.template is not old_template:
            changes["template"] = [old_template.name, course.template.name]
        if course.resource is not old_resource:
            changes["profile"] = [old_resource.profile, course.resource.profile]
        if not changes:
            return outcome
        raise_if_invalid({"profile": templates.gpu_problem(course.template, course.resource)})
        if "template" in changes:
            outcome.notes += _reset_all(actor, course, owned)
        wanted = sizes_of(course)
        resized = [each for each in owned if each.memory_mib != wanted["memory_mib"]]
        for desktop in owned:
            has = desktop_sizes.sizes_of(desktop)
            new = wanted | {key: max(wanted[key], has[key]) for key in ("disk_gib", "data_gib")}
            different = {key: value for key, value in new.items() if value != has[key]}
            desktop_sizes.assign(actor, desktop, course.resource, different)
        if resized:
            outcome.effects = desktop_sizes.book_new_memory(resized)
        if "profile" in changes:
            outcome.notes += _change_gpu_of_dates(course)
        changed = Message("class_event.changed", course=course.name)
        events.log(actor, changed, changes=changes, about=course.teacher)
        return outcome


def _usable_template(course: Course, name: str) -> Template:
    template = next((t for t in desktops.templates_for(course.teacher) if t.name == name), None)
    if template is None:
        raise Invalid({"template": _("Choose a template that is shared with the teacher.")})
    if (template.system is GuestSystem.TINY) != (course.template.system is GuestSystem.TINY):
        raise Invalid({"template": _("A class cannot change between the tiny guest and an image.")})
    return template


def _reset_all(actor: User, course: Course, owned: Sequence[Desktop]) -> list[Message]:
    if in_use := next((desktop for desktop in owned if not desktop.power.is_off), None):
        raise Conflict(
            _("%(desktop)s is running. Change the template when all are off.", desktop=in_use.name)
        )
    lost = [d.name for d in owned if d.has_disk and not restore_points.can_keep_present_disk(d)]
    for desktop in owned:
        resets.reset(None, desktop.id)
        notice = Message("class.desktop_reset", actor=actor.display_name, desktop=desktop.name)
        events.notify(desktop.owner_id, "reset", notice)
    notes = [Message("class.template_changes", count=len(owned), template=course.template.name)]
    return notes + ([Message("class.no_restore_point", desktops=lost)] if lost else [])


def _change_gpu_of_dates(course: Course) -> list[Message]:
    """Books the class's new GPU on each date to come that has room for all of its seats."""
    coming = select(Booking).where(
        Booking.course_id == course.id,
        Booking.state.in_((BookingState.CONFIRMED, *QUEUED)),
        Booking.starts_at > clock.now(),
        Booking.resource_id != course.resource.id,
    )
    dates = defaultdict(list)
    for booking in fetch_all(coming.order_by(Booking.starts_at, Booking.id)):
        dates[booking.span].append(booking)
    kept = [span for span, bookings in dates.items() if not _change_gpu(course, bookings)]
    waiting_list.serve(ALWAYS)
    notes, gpu = [], course.resource.name
    if changed := len(dates) - len(kept):
        notes.append(Message("class.dates_get_gpu", count=changed, gpu=gpu))
    if kept:
        notes.append(Message("class.dates_keep_gpu", count=len(kept), gpu=gpu, dates=kept))
    return notes


def _change_gpu(course: Course, bookings: Sequence[Booking]) -> bool:
    """Moves one date's seats to the class's GPU, displacing nobody. Returns whether it could."""
    span, owned = bookings[0].span, [booking.desktop for booking in bookings]
    try:
        window = span.widened(NEIGHBOURHOOD)
        situation = snapshot.load_situation(owned, window, None, course.teacher, course.resource)
    except Refused:
        return False
    situation = without_bookings(situation, bookings)
    if broken_limit(situation, span, StartKind.KEPT):
        return False
    if (arrangement := arrange(situation.ledger, situation.demands, span)) is None:
        return False
    seat_moves.move_and_displace(arrangement, None)
    for booking, spots in zip(bookings, arrangement.placements, strict=True):
        task_schedule.schedule_device_removal(booking, booking.kept_devices)
        booking.resource, booking.rule_id = course.resource, situation.rule.id
        booking.memory_mib = booking.desktop.memory_mib
        transitions.confirm(booking, spots)
    return True
