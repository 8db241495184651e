"""Converts database rows to the `hypervisor` package's values, and calls it for commands."""

import secrets
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

from sqlalchemy import select

from bookables import clock
from bookables.core.guests import account_name, host_name, windows_account_name, windows_host_name
from bookables.db import db, stop_reading
from bookables.errors import SetupError
from bookables.models.desktops import Desktop
from bookables.models.devices import GpuDevice
from bookables.models.hardware import Card, Node
from bookables.models.templates import (
    DiskBus,
    Firmware,
    GuestSystem,
    ImageCopy,
    NetworkModel,
    Template,
    TemplateVersion,
)
from bookables.services.base.site import get_site
from bookables.services.storage import image_copies, isos
from bookables.services.storage.guest_secrets import secrets_of
from bookables.services.storage.storage_pools import DiskLocation
from bookables.settings import current_settings
from hypervisor import local_libvirt, tiny_guest
from hypervisor.connect import open_host
from hypervisor.errors import HostError
from hypervisor.helper_client import NO_HELPER
from hypervisor.model import (
    LOCAL_URI,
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
    template, location = desktop.template, DiskLocation.of(desktop)
    assert template is not None, "an adopted domain is not ours to make"
    spec = DesktopSpec(
        uuid=desktop.uuid,
        domain_name=f"{DOMAIN_PREFIX}{get_site().key}-{desktop.id}",
        title=desktop.name,
        memory_mib=desktop.memory_mib,
        vcpus=desktop.vcpus,
        network=template.network,
        isolated=template.isolated,
        tiny_image=template.system is GuestSystem.TINY,
        uefi=desktop.firmware is Firmware.UEFI,
        secure_boot=desktop.secure_boot,
        sata=desktop.disk_bus is DiskBus.SATA,
        e1000=desktop.network_model is NetworkModel.E1000,
        windows=template.system is GuestSystem.WINDOWS,
        disk_gib=desktop.disk_gib,
        data_gib=desktop.data_gib,
        system_serial=desktop.system_serial,
        data_serial=desktop.data_serial,
        login=login_of(desktop),
        has_disk=desktop.has_disk,
        discs=tuple(isos.volume_of(iso) if iso else None for iso in isos.in_drives_of(desktop)),
        boot_from_disc=desktop.boot_from_disc,
    )
    return resting_on(spec, template, desktop.version, location)


def resting_on(
    spec: DesktopSpec, template: Template, version: TemplateVersion | None, location: DiskLocation
) -> DesktopSpec:
    """Returns the spec for a system disk that is in this location, and rests on this version."""
    copy = image_copies.copy_at(version, location) if version else None
    return replace(
        spec,
        image=image_of(copy) if copy else None,
        image_format=version.format if version else None,
        standalone=version is None and not template.built_in,
        pool=location.pool_name(template),
    )


def login_of(desktop: Desktop) -> Login | None:
    """Returns the account that the desktop's seed disk sets up, or None if it has no such disk."""
    template, owner, own = desktop.template, desktop.owner, secrets_of(desktop)
    if template and template.system is GuestSystem.WINDOWS:
        names = windows_host_name(desktop.name, desktop.id), windows_account_name(owner.username)
        return Login(*names, own.windows_password) if own else None
    if not (template and template.has_login):
        return None
    access = SiteAccess(own.ssh_public_key, own.app_token, own.viewer_token) if own else None
    return Login(
        hostname=host_name(desktop.name),
        user=account_name(owner.username),
        password=desktop.guest_password or secrets.token_hex(6),
        ssh_keys=tuple(owner.ssh_keys or ()),
        site_access=access,
    )


def image_of(copy: ImageCopy) -> BaseImage:
    return BaseImage(DiskLocation.of(copy).pool_name(copy.version.template), copy.volume)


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
