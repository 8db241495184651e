"""What a site's templates and desktops need from a host, for `bookables doctor` to check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GuestNeeds:
    """What one template or desktop needs in order to start."""

    # How a finding names it, such as "template Ubuntu".
    label: str
    # A libvirt network, PRIVATE_NETWORK, or None for no interface.
    network: str | None = None
    # A UEFI guest also needs a TPM.
    uefi: bool = False
    secure_boot: bool = True
    # The UUID of a desktop's domain. Where that domain exists, its own networks count instead of
    # `network`, because a desktop keeps them when its template changes.
    uuid: str | None = None


@dataclass(frozen=True)
class HostNeeds:
    site_id: str = ""
    guests: tuple[GuestNeeds, ...] = ()
