"""The lines that a person copies in order to reach a desktop through the jump host."""

from dataclasses import dataclass
from shlex import join

from bookables.core.guests import account_name
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.desktops.guest_access import RDP_PORT, rdp_file
from bookables.services.remote.jump_host import host_key
from bookables.services.remote.jump_host.targets import Targets
from bookables.settings import current_settings

# Each desktop has a port of its own on the person's computer, so that several can be open at once.
_LOCAL_PORTS = range(20000, 30000)


@dataclass(frozen=True)
class Instructions:
    host: str
    port: int
    fingerprint: str | None
    username: str
    # The desktop's host name, and its owner's account in the guest.
    target: str
    account: str
    local_rdp_port: int

    @property
    def ssh(self) -> str:
        return join(["ssh", "-J", self._jump, f"{self.account}@{self.target}"])

    @property
    def scp(self) -> str:
        return join(["scp", "-J", self._jump, "FILE", f"{self.account}@{self.target}:"])

    @property
    def ssh_config(self) -> str:
        return f"Host {self.target}\n    User {self.account}\n    ProxyJump {self._jump}\n"

    @property
    def rdp_forward(self) -> str:
        """The jump host forwards the port itself, because a Windows guest has no SSH server."""
        forward = f"{self.local_rdp_port}:{self.target}:{RDP_PORT}"
        login = f"{self.username}@{self.host}"
        return join(["ssh", "-N", "-L", forward, "-p", str(self.port), login])

    def rdp(self) -> str:
        """Returns a Remote Desktop file that works while `rdp_forward` runs."""
        return rdp_file("127.0.0.1", self.local_rdp_port, self.account)

    @property
    def _jump(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.username}@{host}:{self.port}"


def is_offered() -> bool:
    return current_settings().ssh_port is not None


def for_desktop(actor: User, desktop: Desktop, site_host: str) -> Instructions | None:
    """Returns None if the site has no jump host, or the desktop is someone else's.

    `site_host` is the name by which the actor reached the site. It is the jump host's name too,
    unless the settings give another.
    """
    port = current_settings().ssh_port
    if port is None or actor.id != desktop.owner_id:
        return None
    return for_owner(actor, desktop.id, site_host, port)


def for_owner(owner: User, desktop_id: int, host: str, port: int) -> Instructions:
    """The settings' name and port of the jump host come before `host` and `port`."""
    settings = current_settings()
    return Instructions(
        host=settings.ssh_host or host,
        port=settings.ssh_port or port,
        fingerprint=host_key.fingerprint(),
        username=owner.username,
        target=Targets(owner.id).of(desktop_id),
        account=account_name(owner.username),
        local_rdp_port=_LOCAL_PORTS[desktop_id % len(_LOCAL_PORTS)],
    )
