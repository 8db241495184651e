"""The errors that this package raises. Their messages are written for an admin to read."""


class HostError(Exception):
    """The base of all these errors. By itself, it means that the host refused or failed."""


class HostUnreachable(HostError):
    """There is no connection to the host, so nothing is known about its state."""


class OutcomeUnknown(HostError):
    """A call was sent but not answered, so it may still take effect."""


class HelperBusy(OutcomeUnknown):
    """The host helper was busy with other calls. Nothing is wrong, and the call can be repeated."""


class HelperMissing(HostError):
    """The host helper is not installed on the host."""


class HelperMismatch(HostError):
    """The installed helper lacks the verb that was asked for, or speaks another protocol."""


class GuestUnreachable(HostError):
    """The guest has no address, or nothing answers on its port. The text is for its user."""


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
    """A disk image is damaged, unsafe, or in a format that cannot be used."""
