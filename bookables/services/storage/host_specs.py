"""Converts database rows to the `hypervisor` package's values, and calls it for commands."""

import secrets
from collections.abc import Callable
from contextlib import closing
from functools import partial

from sqlalchemy import select

from bookables import clock
from bookables.core.guests import account_name, host_name
from bookables.db import db, stop_reading
from bookables.errors import SetupError
from bookables.models.desktops import Desktop
from bookables.models.devices import GpuDevice
from bookables.models.hardware import Card, Node
from bookables.models.storage import StoragePool
from bookables.models.templates import Firmware, GuestSystem, ImageCopy, Template
from bookables.services.base.site import get_site
from bookables.services.storage import image_copies
from bookables.services.storage.guest_secrets import secrets_of
from bookables.services.storage.storage_pools import DiskLocation
from bookables.settings import current_settings
from hypervisor import local_libvirt, tiny_guest
from hypervisor.connect import open_host
from hypervisor.errors import HostError
from hypervisor.helper_client import NO_HELPER
from hypervisor.model import (
    IMAGE_POOL,
    LOCAL_URI,
    TINY_POOL,
    BaseImage,
    CardInfo,
    DesktopSpec,
    Device,
    HostConfig,
    Inventory,
    Login,
    Mode,
    ProfileOffer,
    SiteAccess,
)

DOMAIN_PREFIX = "bookables-"
DEFAULT_SIMULATED_MEMORY_MIB = 512 * 1024


def config_of(node: Node) -> HostConfig:
    """Returns what `open_host` needs in order to connect to the node."""
    settings = current_settings()
    return HostConfig(
        name=node.name,
        uri=node.uri,
        # The folder is named after the site's key, because libvirt may still have a pool that an
        # earlier site kept in the same home.
        state_dir=settings.home / "hosts" / get_site().key,
        site_id=get_site().key,
        now=partial(clock.now_for, settings),
        simulated_cards=tuple(card["model"] for card in node.simulated_cards),
        simulated_memory_mib=node.simulated_memory_mib or DEFAULT_SIMULATED_MEMORY_MIB,
        helper=node.helper,
        needs_helper=node.helper != NO_HELPER and bool(node.helper or node.has_helper),
        gpu_display=node.gpu_display,
        simulation_key=node.simulation_key,
    )


def spec_of(desktop: Desktop) -> DesktopSpec:
    """Returns what a node needs in order to create the desktop's domain and disks."""
    template = desktop.template
    assert template is not None, "an adopted domain is not ours to make"
    version, pool = desktop.version, _pool_name(desktop.pool, template)
    copy = image_copies.copy_at(version, DiskLocation.of(desktop)) if version else None
    return DesktopSpec(
        uuid=desktop.uuid,
        domain_name=f"{DOMAIN_PREFIX}{get_site().key}-{desktop.id}",
        title=desktop.name,
        memory_mib=desktop.memory_mib,
        vcpus=desktop.vcpus,
        image=image_of(copy) if copy else None,
        network=template.network,
        image_format=version.format if version else None,
        tiny_image=template.system is GuestSystem.TINY,
        pool=pool,
        uefi=desktop.firmware is Firmware.UEFI,
        windows=template.system is GuestSystem.WINDOWS,
        disk_gib=desktop.disk_gib,
        data_gib=desktop.data_gib,
        login=_login_of(desktop) if template.has_login else None,
        has_disk=desktop.has_disk,
    )


def _login_of(desktop: Desktop) -> Login:
    owner, own = desktop.owner, secrets_of(desktop)
    access = SiteAccess(own.ssh_public_key, own.app_token, own.viewer_token) if own else None
    return Login(
        hostname=host_name(desktop.name),
        user=account_name(owner.username),
        password=desktop.guest_password or secrets.token_hex(6),
        ssh_keys=tuple(owner.ssh_keys or ()),
        site_access=access,
    )


def image_of(copy: ImageCopy) -> BaseImage:
    return BaseImage(_pool_name(copy.pool, copy.version.template), copy.volume)


def _pool_name(pool: StoragePool | None, template: Template) -> str:
    return pool.name if pool else TINY_POOL if template.system is GuestSystem.TINY else IMAGE_POOL


def device_of(device: GpuDevice) -> Device:
    return Device(device.uuid, device.card.uid, device.profile, device.slot, device.card.scheduler)


def card_of(card: Card) -> CardInfo:
    """Returns the card as its node last reported it, but without its devices."""
    offers = tuple(
        ProfileOffer(p.profile, p.seats, p.vram_mib, Mode(p.mode), p.size, tuple(p.starts))
        for p in card.profiles
    )
    return CardInfo(
        card.uid,
        card.address,
        card.model,
        card.vram_mib,
        card.mechanism,
        card.simulated,
        offers,
        (),
    )


def probe(config: HostConfig) -> Inventory | HostError:
    """Reads a node's inventory and waits for it. Commands use this, and web requests never do."""
    try:
        if config.uri == LOCAL_URI:
            local_libvirt.ensure_daemon()
        with closing(open_host(config)) as host:
            return host.inventory()
    except HostError as error:
        return error


def prepare_local_node(say: Callable[[str], None], *, always: bool = False) -> None:
    """Starts libvirt and builds the tiny guest, if the server is a node or `always` is set."""
    needed = always or db.session.scalar(
        select(Node.id).filter_by(uri=LOCAL_URI, deleted_at=None).limit(1)
    )
    stop_reading()
    if needed:
        try:
            local_libvirt.ensure_daemon()
            tiny_guest.ensure_built(say)
        except HostError as error:
            raise SetupError(str(error)) from error


def remove_domains() -> None:
    """Stops and removes every domain and disk that this site created."""
    nodes = db.session.scalars(select(Node).filter_by(deleted_at=None))
    configs = {node.uri: config_of(node) for node in nodes}
    stop_reading()
    for config in configs.values():
        try:
            local_libvirt.remove_site(config)
        except HostError as error:
            raise SetupError(f"Could not clear {config.name}: {error}") from error


def load_drivers() -> None:
    """Imports libvirt's bindings before a worker forks, so that each job need not import them."""
    import hypervisor.virt.host  # noqa: F401
