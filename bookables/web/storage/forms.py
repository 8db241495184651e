"""The forms for templates and their versions."""

import json
from collections.abc import Sequence
from typing import Any

import wtforms
from wtforms import (
    BooleanField,
    FieldList,
    FormField,
    SelectChoice,
    SelectField,
    SelectMultipleField,
)

from bookables.core.i18n import _, lazy_gettext, lazy_pgettext
from bookables.core.web_apps import MOST_APPS, AppKind
from bookables.models.storage import StoragePool
from bookables.models.templates import DiskBus, Firmware, GuestSystem, NetworkModel
from bookables.services.storage import templates
from bookables.services.storage.storage_pools import DiskLocation
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField, optional_number
from bookables.web.people.share_picker import ShareField

SYSTEMS = {
    GuestSystem.LINUX: lazy_gettext("Linux, with cloud-init"),
    GuestSystem.WINDOWS: "Windows",
    GuestSystem.OTHER: lazy_pgettext("system", "Other"),
    GuestSystem.TINY: lazy_gettext("Tiny guest"),
}
SHORT_SYSTEMS = SYSTEMS | {GuestSystem.LINUX: "Linux"}
FIRMWARES = {Firmware.BIOS: "BIOS", Firmware.UEFI: lazy_gettext("UEFI, with a TPM")}
DISK_BUSES = {DiskBus.VIRTIO: "VirtIO", DiskBus.SATA: "SATA"}
NETWORK_MODELS = {NetworkModel.VIRTIO: "VirtIO", NetworkModel.E1000: "Intel e1000"}
APP_KINDS = {
    AppKind.WEB: lazy_gettext("Has its own sign-in"),
    AppKind.BASIC: "HTTP Basic",
    AppKind.JUPYTER: "Jupyter",
    AppKind.SELKIES: lazy_gettext("Selkies desktop"),
}


def volume_choices(pools: Sequence[StoragePool]) -> list[SelectChoice]:
    """Lists the volumes that can be adopted. Each value is a node, a pool and a volume, as JSON."""
    return [
        SelectChoice(
            json.dumps([member.node.name, pool.name, volume]),
            _(
                "%(volume)s, in %(place)s",
                volume=volume,
                place=DiskLocation(member.node, pool).label,
            ),
        )
        for pool in pools
        for member in [m for m in pool.members if not m.error][: 1 if pool.shared else None]
        for volume in member.volumes
    ]


def place_value(location: DiskLocation) -> str:
    """Returns a location as the value of a form's field. A pool's name has no slash."""
    return f"{location.pool.name if location.pool else ''}/{location.node.name}"


def node_and_pool(place: str) -> tuple[str, str]:
    pool, _slash, node = place.partition("/")
    return node, pool


def _note() -> TextField:
    return TextField(
        lazy_gettext("What changed"),
        description=lazy_gettext("Optional. It is shown beside the version."),
    )


class AppRow(wtforms.Form):
    name = TextField(lazy_gettext("Name"))
    port = optional_number(lazy_gettext("Port"), "")
    kind = SelectField(
        lazy_gettext("Kind"),
        choices=[SelectChoice(*choice) for choice in APP_KINDS.items()],
        default=AppKind.WEB,
    )


class TemplateForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])
    description = TextField(
        lazy_gettext("Description"),
        description=lazy_gettext("Shown to people who choose a template."),
    )
    system = SelectField(
        lazy_gettext("System"),
        coerce=GuestSystem,
        description=lazy_gettext("Linux and Windows get a host name and the owner's account."),
    )
    firmware = SelectField(
        lazy_gettext("Firmware"),
        coerce=Firmware,
        choices=[SelectChoice(*choice) for choice in FIRMWARES.items()],
        description=lazy_gettext("As the image was installed. Windows 11 needs UEFI."),
    )
    secure_boot = BooleanField(
        lazy_gettext("Secure Boot"), default=True, description=lazy_gettext("Only with UEFI.")
    )
    disk_bus = SelectField(
        lazy_gettext("Disk controller"),
        coerce=DiskBus,
        choices=[SelectChoice(*choice) for choice in DISK_BUSES.items()],
        default=DiskBus.VIRTIO,
        description=lazy_gettext("SATA is slower, but needs no driver."),
    )
    network_model = SelectField(
        lazy_gettext("Network adapter"),
        coerce=NetworkModel,
        choices=[SelectChoice(*choice) for choice in NETWORK_MODELS.items()],
        default=NetworkModel.VIRTIO,
        description=lazy_gettext("The e1000 is slower, but needs no driver."),
    )
    isolated = BooleanField(
        lazy_gettext("Keep its guests apart"),
        default=True,
        description=lazy_gettext(
            "They cannot reach other guests on their network, or be reached by them. This "
            "also applies to existing desktops, from their next start."
        ),
    )
    vcpus = NumberField(lazy_gettext("vCPUs"))
    memory_mib = NumberField(lazy_gettext("Memory"))
    disk_gib = optional_number(lazy_gettext("Disk"), lazy_gettext("Empty keeps the image's size."))
    network = TextField(
        lazy_gettext("Network"),
        description=lazy_gettext("A libvirt network on every node. Empty for none."),
    )
    min_vram_gib = optional_number(
        lazy_gettext("Least VRAM"), lazy_gettext("Smaller profiles are refused.")
    )
    profiles = SelectMultipleField(
        lazy_gettext("Allowed profiles"), description=lazy_gettext("With none chosen, any will do.")
    )
    # Every row is sent, and the page hides all but the first of the empty ones.
    apps = FieldList(
        FormField(AppRow), lazy_gettext("Web apps"), min_entries=MOST_APPS, max_entries=MOST_APPS
    )
    share = ShareField(lazy_gettext("Shared with"))

    def settings(self) -> dict[str, Any]:
        values = {key: self[key].data for key in templates.SETTINGS if key in self}
        if "network" in values:
            values["network"] = values["network"] or None
        rows = [row for row in values["apps"] if row["name"] or row["port"] is not None]
        values["apps"] = [row | {"port": row["port"] or 0} for row in rows]
        return values | {"profiles": values["profiles"] or []}


class AdoptImageForm(Form):
    volume = SelectField(
        lazy_gettext("Image"),
        description=lazy_gettext("It stays where it is, and is never written to."),
    )
    note = _note()


class SaveForm(Form):
    template = SelectField(lazy_gettext("Save as"), coerce=int)
    name = TextField(lazy_gettext("Name of the new template"))
    description = TextField(lazy_gettext("Description"))
    note = _note()
    share = ShareField(lazy_gettext("Shared with"))
    as_it_is = BooleanField(lazy_gettext("Save it as it is"))
