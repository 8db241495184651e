"""What can go wrong on a host. Messages are written for an admin to read."""


class HostError(Exception):
    """The host answered, and refused or failed."""


class HostUnreachable(HostError):
    """No connection to the host, so nothing is known about it."""


class OutcomeUnknown(HostError):
    """A call was sent and not answered. It may still take effect."""


class HelperBusy(OutcomeUnknown):
    """Other calls kept the helper from this one. Nothing is wrong: ask again."""


class HelperMissing(HostError):
    """The host answered, and has no helper."""


class CardFull(HostError):
    """The card has no room for this profile now."""


class DeviceInUse(HostError):
    """A running domain holds the device."""


class DomainMissing(HostError):
    """The host has no such domain."""


class DomainActive(HostError):
    """The domain must be powered off first."""


class PoolFull(HostError):
    """A storage pool has no room."""


class BadImage(HostError):
    """A disk image is damaged, unsafe, or of a kind that cannot be used."""
