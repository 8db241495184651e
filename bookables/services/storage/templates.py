"""Templates: their settings, and who may use and change them. `images` handles their versions."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import selectinload

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.sharing import Role, ShareKind
from bookables.core.text import number_problem, text_problem
from bookables.core.web_apps import WebApp, apps_problem
from bookables.db import db, fetch_all, require_writing, writing
from bookables.errors import Conflict, Forbidden, Invalid, NotFound, raise_if_invalid
from bookables.models.courses import Course
from bookables.models.desktops import Desktop
from bookables.models.hardware import CardProfile, Resource
from bookables.models.people import User
from bookables.models.shares import ShareList
from bookables.models.templates import VIRTUAL_HARDWARE, Firmware, GuestSystem, ImageState, Template
from bookables.services.base import events, permissions
from bookables.services.hardware import catalog
from bookables.services.people import share_lists
from bookables.services.people.share_lists import ShareNames
from bookables.services.storage import image_copies, storage_pools

MEMORY_MIB = (128, 4 * 1024 * 1024)
VCPUS = (1, 256)
DISK_GIB = (1, 16 * 1024)
_RANGES = {
    "memory_mib": MEMORY_MIB,
    "vcpus": VCPUS,
    "disk_gib": DISK_GIB,
    "min_vram_gib": (1, 1024),
}
# These settings decide what a desktop uses of its node, so only admins may set them.
HARDWARE_SETTINGS = (
    *("system", *VIRTUAL_HARDWARE),
    *("vcpus", "memory_mib", "disk_gib", "network", "isolated"),
)
SETTINGS = ("name", "description", "min_vram_gib", "profiles", "apps", *HARDWARE_SETTINGS)
DEFAULTS = {"memory_mib": 4096, "vcpus": 2, "system": GuestSystem.LINUX, "firmware": Firmware.BIOS}


def may_author(actor: User) -> bool:
    return actor.role in (Role.ADMIN, Role.TEACHER)


def require_author(actor: User) -> None:
    if not may_author(actor):
        raise Forbidden(_("Only an admin or a teacher can do that."))


def may_manage(actor: User, template: Template) -> bool:
    return actor.is_admin or (may_author(actor) and template.owner_id == actor.id)


def visible(actor: User) -> list[Template]:
    """Returns the templates that the actor manages, and the ready ones shared with them."""
    query = select(Template).filter_by(deleted_at=None).order_by(Template.id)
    found = fetch_all(query.options(*map(selectinload, (Template.history, Template.share_list))))
    return [
        template
        for template in found
        if may_manage(actor, template)
        or (
            template.state == ImageState.READY
            and permissions.is_shared_with(template.share_list, actor)
        )
    ]


def usable(actor: User) -> list[Template]:
    return [template for template in visible(actor) if template.state == ImageState.READY]


def get_template(actor: User, template_id: int) -> Template:
    if template := next((t for t in visible(actor) if t.id == template_id), None):
        return template
    raise NotFound(_("There is no such template."))


def get_managed(actor: User, template_id: int) -> Template:
    """Returns the template, if the actor may change it."""
    require_author(actor)
    template = get_template(actor, template_id)
    if not may_manage(actor, template):
        raise Forbidden(_("Only an admin, or the teacher who made it, can change this template."))
    return template


def find_named(name: str) -> Template | None:
    return db.session.scalar(select(Template).filter_by(name=name, deleted_at=None))


def built_in() -> Template:
    return db.session.scalars(select(Template).filter_by(built_in=True)).one()


def desktop_counts() -> dict[int | None, int]:
    counted = select(Desktop.template_id, func.count()).filter_by(deleted_at=None)
    return dict(db.session.execute(counted.group_by(Desktop.template_id)).all())


def create(actor: User | None, values: Mapping[str, Any], share: ShareNames) -> Template:
    """Creates a template that has no image yet."""
    permissions.require_admin(actor)
    with writing():
        if values.get("system") is GuestSystem.TINY:
            raise Invalid({"system": _("Only a template made from the tiny guest can be one.")})
        return add(actor, values, share)


def add(actor: User | None, values: Mapping[str, Any], share: ShareNames) -> Template:
    """Adds a template. The caller must have checked that the actor may set these values."""
    require_writing()
    values = _completed(values)
    _check(None, {"name": "", **values})
    template = Template(share_list=ShareList.of([]), **DEFAULTS | dict(values))
    if actor and not actor.is_admin:
        template.owner = actor
    _check_share(actor, template, share)
    share_lists.replace(template.share_list, share)
    db.session.add(template)
    db.session.flush()
    events.log(
        actor,
        Message("storage_event.template_created", template=template.name),
        about=template.owner,
    )
    return template


def change(
    actor: User, template_id: int, values: Mapping[str, Any], share: ShareNames | None
) -> Template:
    with writing():
        template = get_managed(actor, template_id)
        update(actor, template, values, share)
        return template


def update(
    actor: User | None, template: Template, values: Mapping[str, Any], share: ShareNames | None
) -> bool:
    """Changes the template, and returns whether anything changed.

    Existing desktops keep the settings with which they were created.
    """
    require_writing()
    values = _completed(values)
    changed = {key: value for key, value in values.items() if getattr(template, key) != value}
    if changed.keys() & set(HARDWARE_SETTINGS):
        permissions.require_admin(actor)
    _check(template, changed)
    tiny = template.system is GuestSystem.TINY
    if "system" in changed and (tiny or changed["system"] is GuestSystem.TINY):
        raise Invalid({"system": _("The tiny guest and other systems boot in different ways.")})
    if tiny and (fixed := [key for key in VIRTUAL_HARDWARE if key in changed]):
        raise Invalid({fixed[0]: _("The tiny guest boots without firmware, on virtio devices.")})
    changes = events.assign(template, changed)
    if "isolated" in changes or (tiny and "network" in changes):
        # These two also apply to existing desktops, from their next start.
        for desktop in fetch_all(select(Desktop).filter_by(template=template, deleted_at=None)):
            desktop.seed_outdated = True
    if "apps" in changes:
        changes["apps"] = [[str(WebApp.of(app)) for app in apps] for apps in changes["apps"]]
    if share is not None:
        _check_share(actor, template, share)
        changes |= share_lists.replace(template.share_list, share)
    if changes:
        # A share list can name people whom the owner's manager may not read about.
        about = None if "share" in changes else template.owner
        events.log(
            actor,
            Message("storage_event.template_changed", template=template.name),
            changes=changes,
            about=about,
        )
    return bool(changes)


def delete(actor: User, template_id: int) -> None:
    with writing():
        template = get_managed(actor, template_id)
        if template.built_in:
            raise Conflict(_("The built-in template stays. To hide it, share it with nobody."))
        if course := db.session.scalar(select(Course).filter_by(template=template, ended_at=None)):
            raise Conflict(_("The class %(course)s uses this template.", course=course.name))
        for version in template.versions:
            image_copies.discard(version)
        if desktop := db.session.scalar(
            select(Desktop).filter_by(template=template, deleted_at=None)
        ):
            raise Conflict(
                _("The desktop %(desktop)s has this template's settings.", desktop=desktop.name)
            )
        template.deleted_at = clock.now()
        events.log(
            actor,
            Message("storage_event.template_deleted", template=template.name),
            about=template.owner,
        )


def share_choices_of(teacher: User) -> list[tuple[ShareKind, str]]:
    """Returns the category and groups with which this teacher may share a template."""
    groups = [(ShareKind.GROUP, group.name) for group in teacher.groups]
    return [(ShareKind.CATEGORY, teacher.category.name), *groups]


def gpu_problem(template: Template, resource: Resource) -> str | None:
    """Says why the template cannot run with this resource, or returns None if it can."""
    if template.profiles and resource.profile not in template.profiles:
        return _(
            "%(template)s runs only with %(profiles)s.",
            template=template.name,
            profiles=", ".join(template.profiles),
        )
    if template.min_vram_gib:
        least = select(func.min(CardProfile.vram_mib)).filter_by(profile=resource.profile)
        if not has_vram(db.session.scalar(least), template.min_vram_gib):
            return _(
                "%(template)s needs a GPU with at least %(size)s GiB.",
                template=template.name,
                size=template.min_vram_gib,
            )
    return None


def has_vram(vram_mib: int | None, gib: int) -> bool:
    """Whether the VRAM counts as `gib` GiB.

    It allows 7% less, because ECC takes a part. A card sold as 48 GB reports 46,068 MiB.
    """
    return (vram_mib or 0) >= gib * 1024 * 0.93


def _completed(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Gives each app its default kind, so that an unchanged list equals the stored one."""
    if "apps" not in values:
        return values
    return {**values, "apps": [asdict(WebApp.of(app)) for app in values["apps"]]}


def _check(template: Template | None, values: Mapping[str, Any]) -> None:
    problems = {
        key: number_problem(values[key], *limits)
        for key, limits in _RANGES.items()
        if values.get(key) is not None
    }
    if "name" in values:
        problems["name"] = text_problem(values["name"], max_lengths.NAME)
        if not problems["name"] and find_named(values["name"]) not in (None, template):
            problems["name"] = _("Another template has this name.")
    if "description" in values:
        problems["description"] = text_problem(
            values["description"], max_lengths.DESCRIPTION, required=False
        )
    if values.get("network") is not None:
        problems["network"] = storage_pools.name_problem(values["network"])
    for profile in values.get("profiles", ()):
        if text_problem(profile, max_lengths.PROFILE) or not catalog.find_resource(profile):
            problems["profiles"] = _("No card offers “%(profile)s”.", profile=profile)
    problems["apps"] = apps_problem([WebApp.of(app) for app in values.get("apps", ())])
    raise_if_invalid(problems)


def _check_share(actor: User | None, template: Template, share: ShareNames) -> None:
    if actor and not actor.is_admin:
        present = share_lists.names_of(template.share_list.shares)
        if set(share.entries) - {*share_choices_of(actor), *present.entries}:
            problem = _(
                "A teacher shares with their own category and groups. Ask an admin for more."
            )
            raise Invalid({"share": problem})
