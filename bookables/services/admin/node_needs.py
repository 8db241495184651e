"""Lists what each node must have for the templates and desktops that can run on it."""

from functools import cache

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from bookables.db import fetch_all
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node, Resource
from bookables.models.templates import Firmware, Template
from bookables.services.base.site import get_site
from bookables.services.storage import templates
from bookables.services.storage.storage_pools import DiskAccess
from hypervisor.needs import GuestNeeds, HostNeeds


class NodeNeeds:
    """Answers for every node from one reading of the templates and desktops."""

    def __init__(self) -> None:
        self._templates = fetch_all(
            select(Template).filter_by(deleted_at=None).order_by(Template.name)
        )
        desktops = select(Desktop).filter_by(deleted_at=None).options(joinedload(Desktop.template))
        self._desktops = fetch_all(desktops.order_by(Desktop.name))
        self._resources = {each.profile: each for each in fetch_all(select(Resource))}
        self._disks, self._gpu_problem = DiskAccess(), cache(templates.gpu_problem)

    def of(self, node: Node) -> HostNeeds:
        guests = [_of_template(each) for each in self._templates if self._can_run(node, each)]
        guests += [
            _of_desktop(desktop)
            for desktop in self._desktops
            if node.id in self._disks.node_ids(desktop.node_id, desktop.pool_id)
        ]
        return HostNeeds(get_site().key, tuple(guests))

    def _can_run(self, node: Node, template: Template) -> bool:
        """Whether one of the node's enabled profiles suits the template.

        A node with no enabled profile is still being set up, and is checked for every template.
        """
        rows = (row for card in node.cards if not card.removed for row in card.profiles)
        enabled = [self._resources[name] for name in {row.profile for row in rows if row.enabled}]
        return not enabled or any(not self._gpu_problem(template, each) for each in enabled)


def _of_template(template: Template) -> GuestNeeds:
    uefi = template.firmware is Firmware.UEFI
    return GuestNeeds(f"template {template.name}", template.network, uefi, template.secure_boot)


def _of_desktop(desktop: Desktop) -> GuestNeeds:
    network = desktop.template.network if desktop.template else None
    uefi = desktop.firmware is Firmware.UEFI
    return GuestNeeds(f"desktop {desktop.name}", network, uefi, desktop.secure_boot, desktop.uuid)
