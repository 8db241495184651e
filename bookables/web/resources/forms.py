"""The forms for resources, nodes and fleets."""

from wtforms import RadioField, SelectChoice, SelectField, SelectMultipleField
from wtforms.validators import NumberRange

from bookables.core.i18n import lazy_gettext
from bookables.models.fleets import FleetKind, Purpose
from bookables.services.resources.fleets import FleetChange
from bookables.services.resources.resources import MOST_SIMULATED_CARDS, SIMULATED_MODELS
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField, optional_number
from bookables.web.people.share_picker import ShareField


class ResourceForm(Form):
    name = TextField(
        lazy_gettext("Name"),
        [REQUIRED],
        description=lazy_gettext("What people see when they choose a GPU."),
    )
    description = TextField(
        lazy_gettext("Description"), description=lazy_gettext("What it is good for.")
    )
    family = SelectField(
        lazy_gettext("Rule"),
        description=lazy_gettext("The family of priority rules that governs it."),
    )
    seat_cap = optional_number(
        lazy_gettext("Most seats in use"),
        lazy_gettext("For the vGPU licences that you own. Empty means no cap."),
    )
    share = ShareField(lazy_gettext("Shared with"))


class NodeForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])
    uri = TextField(
        lazy_gettext("libvirt URI"),
        [REQUIRED],
        default="local",
        description=lazy_gettext(
            "“local” for this server, or such as qemu+ssh://user@node/system."
        ),
    )
    simulated = SelectField(
        lazy_gettext("Cards"),
        choices=[
            SelectChoice("", lazy_gettext("The node's own")),
            *(
                SelectChoice(model, lazy_gettext("Simulated %(model)s", model=model))
                for model in SIMULATED_MODELS
            ),
        ],
        description=lazy_gettext("Simulated cards let you try Bookables with no GPU."),
    )
    count = NumberField(
        lazy_gettext("How many simulated cards"),
        [REQUIRED, NumberRange(1, MOST_SIMULATED_CARDS)],
        default=1,
    )


class ExporterForm(Form):
    exporter = TextField(
        lazy_gettext("DCGM exporter"),
        description=lazy_gettext(
            "Such as http://gpu-1:9400/metrics. Empty asks the host helper instead."
        ),
    )


KINDS = {
    FleetKind.NODE: (
        lazy_gettext("libvirt nodes"),
        lazy_gettext("Nodes that join with a token, and run desktops."),
    ),
    FleetKind.LOCAL: (
        lazy_gettext("This server"),
        lazy_gettext("Only the server that the site runs on."),
    ),
    FleetKind.KUBERAY: (
        "Kubernetes",
        lazy_gettext("A cluster's nodes. Read only, and no desktops."),
    ),
    FleetKind.SLURM: ("Slurm", lazy_gettext("A cluster's nodes. Read only, and no desktops.")),
}


class FleetForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])
    config = TextField(lazy_gettext("Configuration file"))
    capabilities = SelectMultipleField(
        lazy_gettext("Capability"), choices=[SelectChoice(purpose) for purpose in Purpose]
    )
    share = ShareField(lazy_gettext("Visibility"))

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
        lazy_gettext("Kind"), choices=[SelectChoice(kind) for kind in KINDS], default=FleetKind.NODE
    )
