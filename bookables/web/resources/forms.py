from wtforms import SelectChoice, SelectField
from wtforms.validators import NumberRange

from bookables.services.resources.resources import SIMULATED_MODELS
from bookables.web.forms import REQUIRED, Form, NumberField, TextField, optional_number
from bookables.web.share_picker import ShareField


class ResourceForm(Form):
    name = TextField("Name", [REQUIRED], description="What people see when they choose a GPU.")
    description = TextField("Description", description="What it is good for.")
    family = SelectField("Rule", description="The family of priority rules that governs it.")
    seat_cap = optional_number(
        "Most seats in use", "For the vGPU licences that you own. Empty means no cap."
    )
    share = ShareField("Shared with")


class NodeForm(Form):
    name = TextField("Name", [REQUIRED])
    uri = TextField(
        "libvirt URI",
        [REQUIRED],
        default="local",
        description="“local” for this machine, or such as qemu+ssh://user@host/system.",
    )
    simulated = SelectField(
        "Cards",
        choices=[
            SelectChoice("", "The host's own"),
            *(SelectChoice(model, f"Simulated {model}") for model in SIMULATED_MODELS),
        ],
        description="Simulated cards let you try Bookables with no GPU.",
    )
    count = NumberField("How many simulated cards", [REQUIRED, NumberRange(1, 64)], default=1)


class ExporterForm(Form):
    exporter = TextField(
        "DCGM exporter",
        description="Such as http://gpu-1:9400/metrics. Empty asks the host's helper instead.",
    )
