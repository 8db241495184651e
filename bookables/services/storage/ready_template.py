"""Builds the ready Linux image, and adds it to the site as a template or as a new version."""

import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bookables.core.i18n import N_
from bookables.core.web_apps import AppKind, WebApp
from bookables.db import stop_reading, writing
from bookables.errors import Conflict, SetupError
from bookables.models.templates import (
    Firmware,
    GuestSystem,
    ImageOrigin,
    ImageState,
    Template,
    TemplateVersion,
)
from bookables.services.people.share_lists import ShareNames
from bookables.services.storage import image_copies, images, templates
from bookables.settings import current_settings
from hypervisor.errors import HostError
from hypervisor.images import HEADER_BYTES, inspect_image
from hypervisor.linux_image.build import JUPYTER_PORT, SELKIES_PORT, ImageBuild
from hypervisor.linux_image.build import ImageOptions as ImageOptions
from hypervisor.linux_image.progress import Progress

_DESKTOP = WebApp("Desktop", SELKIES_PORT, AppKind.SELKIES)
_JUPYTER = WebApp("JupyterLab", JUPYTER_PORT, AppKind.JUPYTER)


@dataclass(frozen=True)
class Destination:
    """The template that gets the image, and where its first copy goes. None means the default."""

    name: str | None = None
    network: str | None = None
    node: str | None = None
    pool: str | None = None


def build(destination: Destination, options: ImageOptions, progress: Progress) -> TemplateVersion:
    """Takes several minutes. The site changes only at the end, and only if the build succeeds."""
    with writing(dry_run=True):
        _add_version(destination, options)
    stop_reading()
    # The image is renamed into the folder of uploads, so it must be on the same file system.
    with tempfile.TemporaryDirectory(prefix="image.", dir=current_settings().home) as scratch:
        image = Path(scratch, "image.qcow2")
        try:
            ImageBuild(options, image, progress).run()
        except HostError as error:
            raise SetupError(str(error)) from error
        return add_image(destination, options, image)


def add_image(destination: Destination, options: ImageOptions, image: Path) -> TemplateVersion:
    """Moves the built image into the site. A worker then copies it to its pool, like an upload."""
    size = image.stat().st_size
    with image.open("rb") as file:
        facts = inspect_image(file.read(HEADER_BYTES), size, must_boot=True)
    with writing():
        version = _add_version(destination, options)
        version.size, version.format, version.capacity = size, facts.format, facts.capacity
        image_copies.begin(version.copies[0])
        staged = image_copies.staged_file(version)
        staged.parent.mkdir(exist_ok=True)
        image.rename(staged)
    return version


def _add_version(destination: Destination, options: ImageOptions) -> TemplateVersion:
    location = images.find_location(destination.node, destination.pool)
    template = _template_for(destination, desktop=options.desktop)
    note = N_("With an NVIDIA driver") if options.driver else N_("With no GPU driver")
    version = images.new_version(None, template, ImageOrigin.UPLOAD, "bookables image build", note)
    image_copies.add(version, location, ImageState.PREPARING)
    return version


def _template_for(destination: Destination, *, desktop: bool) -> Template:
    """Adds the template. One that exists keeps its settings, and gains the apps that it lacks."""
    name = destination.name
    if name is None:
        name = "Debian desktop" if desktop else "Debian with JupyterLab"
    apps = [_DESKTOP, _JUPYTER] if desktop else [_JUPYTER]
    template = templates.find_named(name)
    network = destination.network
    if network is None:
        network = (template and template.network) or "default"
    if template is None:
        programs = "the Xfce desktop, JupyterLab" if desktop else "JupyterLab"
        values: dict[str, Any] = {
            "name": name,
            "description": f"Debian 12 with {programs} and SSH",
            "network": network,
            "disk_gib": 20,
            "apps": [asdict(app) for app in apps],
        }
        return templates.add(None, values, ShareNames(everyone=True))
    if template.system is not GuestSystem.LINUX or template.firmware is not Firmware.BIOS:
        raise Conflict(f"The template {name} is not for Linux with a BIOS. Choose another name.")
    present = template.web_apps
    if not desktop and any(app.kind is AppKind.SELKIES for app in present):
        raise Conflict(f"The template {name} has a desktop, and this image would have none.")
    added = [app for app in apps if app.port not in {other.port for other in present}]
    values = {"network": network, "apps": [asdict(app) for app in (*present, *added)]}
    templates.update(None, template, values, None)
    return template
