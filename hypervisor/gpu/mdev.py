"""The GPU driver for a host without the helper.

It creates mediated devices (mdevs) of any vendor through libvirt's node-device API.
"""

import time
from collections.abc import Sequence

import libvirt

from hypervisor import placement
from hypervisor.errors import CardFull, DeviceInUse, HostError, OutcomeUnknown
from hypervisor.gpu import hostdevs
from hypervisor.gpu.driver import GuestDevice
from hypervisor.gpu.mdev_xml import Mdev, Parent, creation_xml, read_mdev, read_parent
from hypervisor.helper.parsing import has_graphics
from hypervisor.model import CardInfo, Device
from hypervisor.virt.connection import Connection, unless_missing

# libvirt learns of a removal from udev, a moment after the kernel has done it.
_REMOVAL_SECONDS = 15


class MdevCards:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def cards(self) -> Sequence[CardInfo]:
        before = self._mdevs()
        parents = self._parents()
        after = self._mdevs()
        return [parent.card(after, stable=set(before) == set(after)) for parent in parents]

    def create(self, device: Device) -> None:
        parent = self._parent(device.card_uid)
        kind = parent.type_named(device.profile)
        if existing := self._find(device.id):
            if (existing.parent, existing.type_id) != (parent.name, kind.id):
                raise HostError(f"Device {device.id} exists with another card or profile.")
            return
        full = CardFull(f"The card at {parent.address} has no {device.profile} seat left.")
        if not kind.available:
            raise full
        try:
            self._connection.raw.nodeDeviceCreateXML(creation_xml(parent, kind, device.id))
        except libvirt.libvirtError as error:
            if self._find(device.id):
                return
            if not self._parent(device.card_uid).type_named(device.profile).available:
                raise full from error
            raise

    def remove(self, device: Device) -> None:
        mdev = self._find(device.id)
        if mdev is None:
            return
        try:
            unless_missing(lambda: self._connection.raw.nodeDeviceLookupByName(mdev.name).destroy())
        except libvirt.libvirtError as error:
            # libvirt has no error code for this.
            if "in use" in str(error):
                raise DeviceInUse(f"Device {device.id} is in use by a running domain.") from error
            raise
        deadline = time.monotonic() + _REMOVAL_SECONDS
        while self._find(device.id):
            if time.monotonic() > deadline:
                raise OutcomeUnknown(f"The host still lists device {device.id}.")
            time.sleep(0.1)

    def guest_devices(self, devices: Sequence[Device]) -> Sequence[GuestDevice]:
        placement.check_attachable_together(self.cards(), devices)
        return [GuestDevice(d.id, [hostdevs.mdev(d.id)], has_graphics(d.profile)) for d in devices]

    def check_start(self, device_ids: Sequence[str]) -> None:
        """Checks nothing, because libvirt itself refuses an mdev that is missing or in use."""

    def _parents(self) -> list[Parent]:
        found = map(read_parent, self._list(libvirt.VIR_CONNECT_LIST_NODE_DEVICES_CAP_MDEV_TYPES))
        return sorted(filter(None, found), key=lambda parent: parent.address)

    def _parent(self, card_uid: str) -> Parent:
        for parent in self._parents():
            if parent.uid == card_uid:
                return parent
        raise HostError(f"The host has no card {card_uid}.")

    def _mdevs(self) -> list[Mdev]:
        # An mdev that is defined but not started takes no seat, so only active ones count.
        flags = (
            libvirt.VIR_CONNECT_LIST_NODE_DEVICES_CAP_MDEV
            | libvirt.VIR_CONNECT_LIST_NODE_DEVICES_ACTIVE
        )
        return [read_mdev(xml) for xml in self._list(flags)]

    def _find(self, device_id: str) -> Mdev | None:
        return next((mdev for mdev in self._mdevs() if mdev.uuid == device_id), None)

    def _list(self, flags: int) -> list[str]:
        devices = self._connection.raw.listAllDevices(flags)
        return [xml for device in devices if (xml := unless_missing(device.XMLDesc))]
