"""What a site's templates and desktops need from a host, for `bookables doctor` to check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HostNeeds:
    pass
