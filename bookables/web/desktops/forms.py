"""The forms for creating and adopting a desktop, and for its options, size and discs."""

from collections.abc import Iterable
from typing import Any

from wtforms import BooleanField, RadioField, SelectChoice, SelectField
from wtforms.validators import Optional

from bookables.core.i18n import _, lazy_gettext, lazy_pgettext, pgettext
from bookables.errors import Invalid
from bookables.models.fleets import Purpose
from bookables.models.isos import Iso
from bookables.models.people import User
from bookables.models.templates import ImageState
from bookables.services.people import users
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField, optional_number


class NewDesktopForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])
    template = RadioField(lazy_gettext("Template"), coerce=int)
    profile = RadioField("GPU")
    purpose = SelectField(
        lazy_gettext("Purpose"),
        choices=lambda: [SelectChoice(purpose, purpose.label) for purpose in Purpose],
        default=Purpose.DESKTOPS,
        coerce=Purpose,
        description=lazy_gettext("It runs only on nodes that allow this."),
    )
    gpu_count = NumberField(
        lazy_gettext("Number of GPUs"),
        [Optional()],
        default=1,
        description=lazy_gettext("A booking gets all of them, on one node."),
    )
    data_gib = optional_number(
        lazy_gettext("Data disk"), lazy_gettext("Optional. It is kept when you reset the desktop.")
    )


class AdoptForm(Form):
    domain = SelectField(lazy_pgettext("libvirt", "Domain"))
    name = TextField(
        lazy_gettext("Name"), [REQUIRED], description=lazy_gettext("What its owner will see.")
    )
    owner = TextField(
        lazy_gettext("Owner"), [REQUIRED], description=lazy_gettext("Their username.")
    )
    profile = RadioField("GPU")

    def chosen_owner(self) -> User:
        if user := users.find_user(self.owner.data or ""):
            return user
        raise Invalid({"owner": _("There is no user with that username.")})


class OptionsForm(Form):
    name = TextField(lazy_gettext("Name"))
    auto_start = BooleanField(
        lazy_gettext("Power on when a booking starts"),
        description=lazy_gettext(
            "Otherwise the GPU is attached, and you power the desktop on yourself."
        ),
    )
    cpu_fallback = BooleanField(
        lazy_gettext("May run without a GPU"),
        description=lazy_gettext("With no time limit, whatever its owner's rule says."),
    )
    guest_vnc_port = optional_number(
        lazy_gettext("Port of the guest's VNC server"),
        lazy_gettext(
            "Such as 5900. The console then shows that server's screen, which the GPU can "
            "draw. Empty shows the emulated display."
        ),
    )


class SizeForm(Form):
    """A desktop's usual GPU and its size. A class's form has the same fields."""

    profile = RadioField("GPU")
    memory_mib = NumberField(
        lazy_gettext("Memory"), description=lazy_gettext("It is booked together with the GPU.")
    )
    vcpus = NumberField(lazy_gettext("vCPUs"))
    disk_gib = NumberField(
        lazy_gettext("System disk"), description=lazy_gettext("A disk can only grow.")
    )
    data_gib = NumberField(
        lazy_gettext("Data disk"),
        description=lazy_gettext("A reset leaves it alone. 0 means none."),
    )

    def values(self) -> dict[str, Any]:
        """Returns what was sent. A field that was left out of the request changes nothing."""
        sent = {name: value for name, value in self.data.items() if value is not None}
        return {name: value for name, value in sent.items() if name != "csrf_token"}


class RestorePointForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])


class DiscsForm(Form):
    needs_first_disc = False

    first_disc = SelectField(lazy_gettext("First drive"), coerce=int)
    second_disc = SelectField(lazy_gettext("Second drive"), coerce=int)
    boot_from_disc = BooleanField(
        lazy_gettext("Boot from the discs first"),
        description=lazy_gettext(
            "Otherwise they boot only if the disk cannot. This counts from its next start."
        ),
    )

    def offer(self, isos: Iterable[Iso]) -> None:
        ready = [SelectChoice(str(i.id), i.name) for i in isos if i.state is ImageState.READY]
        or_empty = [SelectChoice("0", pgettext("CD drive", "Empty")), *ready]
        self.first_disc.choices = ready if self.needs_first_disc else or_empty
        self.second_disc.choices = or_empty

    def disc_ids(self) -> list[int | None]:
        return [self.first_disc.data or None, self.second_disc.data or None]


class InstallForm(DiscsForm):
    needs_first_disc = True

    name = TextField(lazy_gettext("Name of the desktop"), [REQUIRED])
    first_disc = SelectField(lazy_gettext("Installer"), coerce=int)
    second_disc = SelectField(
        lazy_gettext("Drivers"), coerce=int, description=lazy_gettext("Such as virtio-win.iso.")
    )
    disk_gib = NumberField(lazy_gettext("Disk"))
    profile = SelectField(
        "GPU", description=lazy_gettext("For when you book it, to install the GPU's driver.")
    )
