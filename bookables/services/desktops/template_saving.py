"""Saving a desktop's disk as a new template, or as a new version of one."""

from collections.abc import Mapping
from typing import Any

from bookables.core.i18n import _
from bookables.db import writing
from bookables.errors import Conflict, Forbidden, Invalid
from bookables.models.desktops import Desktop, Power
from bookables.models.people import User
from bookables.models.templates import (
    VIRTUAL_HARDWARE,
    GuestSystem,
    ImageOrigin,
    ImageState,
    Template,
    TemplateVersion,
)
from bookables.services.base import permissions
from bookables.services.people.share_lists import ShareNames
from bookables.services.storage import disk_operations, image_copies, images, templates
from bookables.services.storage.storage_pools import DiskLocation


def save_as_template(
    actor: User,
    desktop_id: int,
    values: Mapping[str, Any],
    share: ShareNames,
    note: str = "",
    clean: bool | None = None,
) -> TemplateVersion:
    """Creates a template from the desktop's disk. Settings not in `values` follow the desktop.

    Unless `clean` says otherwise, the image is cleaned if its system can be.
    """
    with writing():
        desktop = get_savable(actor, desktop_id)
        source = desktop.template
        assert source is not None
        of_template = ("system", "network", "isolated", "min_vram_gib", "profiles", "apps")
        inherited = {key: getattr(source, key) for key in of_template}
        inherited |= {
            key: getattr(desktop, key) for key in (*VIRTUAL_HARDWARE, "vcpus", "memory_mib")
        }
        template = templates.add(actor, {**inherited, **values}, share)
        return _save(actor, desktop, template, note, clean)


def save_as_version(
    actor: User, desktop_id: int, template_id: int, note: str = "", clean: bool | None = None
) -> TemplateVersion:
    with writing():
        desktop = get_savable(actor, desktop_id)
        template = templates.get_managed(actor, template_id)
        if not takes_disk_of(template, desktop):
            raise Invalid({"template": _("That template has another system or firmware.")})
        return _save(actor, desktop, template, note, clean)


def get_savable(actor: User, desktop_id: int) -> Desktop:
    """Returns the desktop, if the actor may save its disk."""
    desktop = permissions.get_desktop(actor, desktop_id)
    templates.require_author(actor)
    if not (actor.is_admin or desktop.owner_id == actor.id):
        raise Forbidden(_("Only its owner or an admin can save a desktop's disk."))
    if desktop.template is None:
        raise Conflict(_("This is an adopted domain. Adopt its disk from its pool instead."))
    return desktop


def takes_disk_of(template: Template, desktop: Desktop) -> bool:
    """Whether the desktop's disk can become a version of this template."""
    system = desktop.template.system if desktop.template else None
    alike = (template.system, template.firmware) == (system, desktop.firmware)
    return alike and not template.built_in


def can_be_cleaned(desktop: Desktop) -> bool:
    """Whether the site knows how to remove the accounts and the identity of its system."""
    system = desktop.template.system if desktop.template else None
    return system in (GuestSystem.LINUX, GuestSystem.TINY)


def _save(
    actor: User, desktop: Desktop, template: Template, note: str, clean: bool | None
) -> TemplateVersion:
    disk_operations.require_at_rest(desktop)
    if desktop.power is Power.MISSING:
        raise Conflict(
            _(
                "The virtual machine of %(desktop)s no longer exists on its node.",
                desktop=desktop.name,
            )
        )
    if clean and not can_be_cleaned(desktop):
        raise Invalid({"clean": _("Only Linux can be cleaned. Generalise other systems yourself.")})
    version = images.new_version(actor, template, ImageOrigin.DESKTOP, desktop.name, note)
    version.cleaned = can_be_cleaned(desktop) if clean is None else clean
    image_copies.begin(
        image_copies.add(version, DiskLocation.of(desktop), ImageState.PREPARING), desktop
    )
    return version
