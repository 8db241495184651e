"""A virtual machine that is itself a libvirt host, with real mediated devices and no GPU."""


class LabUnavailable(Exception):
    """The lab cannot be built on this machine."""
