"""The forms for creating and adopting a desktop, and for its options."""

from wtforms import BooleanField, RadioField, SelectChoice, SelectField
from wtforms.validators import Optional

from bookables.errors import Invalid
from bookables.models.fleets import Purpose
from bookables.models.people import User
from bookables.services.people import users
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField, optional_number


class NewDesktopForm(Form):
    name = TextField("Name", [REQUIRED])
    template = RadioField("Template", coerce=int)
    profile = RadioField("GPU")
    purpose = SelectField(
        "Purpose",
        choices=[SelectChoice(purpose, purpose.label) for purpose in Purpose],
        default=Purpose.DESKTOPS,
        coerce=Purpose,
        description="It runs only on nodes that allow this.",
    )
    gpu_count = NumberField(
        "Number of GPUs",
        [Optional()],
        default=1,
        description="A booking gets all of them, on one node.",
    )
    data_gib = optional_number("Data disk", "Optional. It is kept when you reset the desktop.")


class AdoptForm(Form):
    domain = SelectField("Domain")
    name = TextField("Name", [REQUIRED], description="What its owner will see.")
    owner = TextField("Owner", [REQUIRED], description="Their username.")
    profile = RadioField("GPU")

    def chosen_owner(self) -> User:
        if user := users.find_user(self.owner.data or ""):
            return user
        raise Invalid({"owner": "There is no user with that username."})


class OptionsForm(Form):
    name = TextField("Name")
    auto_start = BooleanField(
        "Power on when a booking starts",
        description="Otherwise the GPU is attached, and you power the desktop on yourself.",
    )
    cpu_fallback = BooleanField(
        "May run without a GPU", description="Then it can be powered on with no booking."
    )
    guest_vnc_port = optional_number(
        "Port of the guest's VNC server",
        "Such as 5900. The console then shows that server's screen, which the GPU can draw. Empty "
        "shows the emulated display.",
    )
