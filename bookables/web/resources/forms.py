"""The forms for resources, nodes and fleets."""

from wtforms import RadioField, SelectChoice, SelectField, SelectMultipleField
from wtforms.validators import NumberRange

from bookables.models.fleets import FleetKind, Purpose
from bookables.services.resources.fleets import FleetChange
from bookables.services.resources.resources import MOST_SIMULATED_CARDS, SIMULATED_MODELS
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField, optional_number
from bookables.web.people.share_picker import ShareField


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
        description="“local” for this server, or such as qemu+ssh://user@node/system.",
    )
    simulated = SelectField(
        "Cards",
        choices=[
            SelectChoice("", "The node's own"),
            *(SelectChoice(model, f"Simulated {model}") for model in SIMULATED_MODELS),
        ],
        description="Simulated cards let you try Bookables with no GPU.",
    )
    count = NumberField(
        "How many simulated cards", [REQUIRED, NumberRange(1, MOST_SIMULATED_CARDS)], default=1
    )


class ExporterForm(Form):
    exporter = TextField(
        "DCGM exporter",
        description="Such as http://gpu-1:9400/metrics. Empty asks the host helper instead.",
    )


KINDS = {
    FleetKind.NODE: ("libvirt nodes", "Nodes that join with a token, and run desktops."),
    FleetKind.LOCAL: ("This server", "Only the server that the site runs on."),
    FleetKind.KUBERAY: ("Kubernetes", "A cluster's nodes. Read only, and no desktops."),
    FleetKind.SLURM: ("Slurm", "A cluster's nodes. Read only, and no desktops."),
}


class FleetForm(Form):
    name = TextField("Name", [REQUIRED])
    config = TextField("Configuration file")
    capabilities = SelectMultipleField(
        "Capability", choices=[SelectChoice(purpose, purpose.label) for purpose in Purpose]
    )
    share = ShareField("Visibility")

    def to_change(self, kind: FleetKind) -> FleetChange:
        """Returns the change to make, without the values that this kind of fleet does not have.

        The page hides those fields, but still posts them.
        """
        purposes = [Purpose(value) for value in self.capabilities.data or ()]
        return FleetChange(
            name=self.name.data or "",
            capabilities=[p for p in purposes if not (kind.is_cluster and p is Purpose.DESKTOPS)],
            share=self.share.data,
            config=self.config.data or "" if kind.is_cluster else "",
        )


class NewFleetForm(FleetForm):
    kind = RadioField(
        "Kind", choices=[SelectChoice(kind) for kind in KINDS], default=FleetKind.NODE
    )
