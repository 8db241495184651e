from wtforms import RadioField, SelectChoice, SelectMultipleField

from bookables.models.fleets import FleetKind, Purpose
from bookables.services.resources.fleets import FleetChange
from bookables.web.forms import REQUIRED, Form, TextField
from bookables.web.share_picker import ShareField

KINDS = {
    FleetKind.NODE: ("libvirt hosts", "Machines that join with a token, and run desktops."),
    FleetKind.LOCAL: ("This machine", "Exactly the host that the site runs on."),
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

    def wanted(self, kind: FleetKind) -> FleetChange:
        """The page hides what the kind does not have, but still posts it."""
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
