"""The forms for templates and their versions."""

from typing import Any

import wtforms
from wtforms import FieldList, FormField, SelectChoice, SelectField, SelectMultipleField

from bookables.core.web_apps import MOST_APPS, AppKind
from bookables.models.templates import Firmware, GuestSystem
from bookables.services.storage import templates
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField, optional_number
from bookables.web.people.share_picker import ShareField

SYSTEMS = {
    GuestSystem.LINUX: "Linux, with cloud-init",
    GuestSystem.WINDOWS: "Windows",
    GuestSystem.OTHER: "Other",
    GuestSystem.TINY: "Tiny guest",
}
FIRMWARES = {Firmware.BIOS: "BIOS", Firmware.UEFI: "UEFI, with Secure Boot and a TPM"}
APP_KINDS = {
    AppKind.WEB: "Has its own sign-in",
    AppKind.BASIC: "HTTP Basic",
    AppKind.JUPYTER: "Jupyter",
    AppKind.SELKIES: "Selkies desktop",
}


def _note() -> TextField:
    return TextField("What changed", description="Optional. It is shown beside the version.")


class AppRow(wtforms.Form):
    name = TextField("Name")
    port = optional_number("Port", "")
    kind = SelectField(
        "Kind", choices=[SelectChoice(*choice) for choice in APP_KINDS.items()], default=AppKind.WEB
    )


class TemplateForm(Form):
    name = TextField("Name", [REQUIRED])
    description = TextField("Description", description="Shown to people who choose a template.")
    system = SelectField(
        "System", coerce=GuestSystem, description="Linux gets a host name, a user and SSH keys."
    )
    firmware = SelectField(
        "Firmware",
        coerce=Firmware,
        choices=[SelectChoice(*choice) for choice in FIRMWARES.items()],
        description="As the image was installed. Windows 11 needs UEFI.",
    )
    vcpus = NumberField("vCPUs")
    memory_mib = NumberField("Memory")
    disk_gib = optional_number("Disk", "Empty keeps the image's size.")
    network = TextField("Network", description="A libvirt network on every node. Empty for none.")
    min_vram_gib = optional_number("Least VRAM", "Smaller profiles are refused.")
    profiles = SelectMultipleField("Allowed profiles", description="With none chosen, any will do.")
    # Every row is sent, and the page hides all but the first of the empty ones.
    apps = FieldList(FormField(AppRow), "Web apps", min_entries=MOST_APPS, max_entries=MOST_APPS)
    share = ShareField("Shared with")

    def settings(self) -> dict[str, Any]:
        values = {key: self[key].data for key in templates.SETTINGS if key in self}
        if "network" in values:
            values["network"] = values["network"] or None
        rows = [row for row in values["apps"] if row["name"] or row["port"] is not None]
        values["apps"] = [row | {"port": row["port"] or 0} for row in rows]
        return values | {"profiles": values["profiles"] or []}


class AdoptImageForm(Form):
    volume = SelectField("Image", description="It stays where it is, and is never written to.")
    note = _note()


class SaveForm(Form):
    template = SelectField("Save as", coerce=int)
    name = TextField("Name of the new template")
    description = TextField("Description")
    note = _note()
    share = ShareField("Shared with")
