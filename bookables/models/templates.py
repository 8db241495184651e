"""Templates from which desktops are made, the versions of their images, and their copies."""

from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, BigInteger, ForeignKey, String, Text, UniqueConstraint, false, true
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.i18n import N_, translate
from bookables.core.web_apps import TINY_GUEST_APP, WebApp
from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum, unique_unless_deleted
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.models.shares import ShareList
from bookables.models.storage import StoragePool

# These are the descriptions of the built-in template, and of those that `image build` adds.
_OUR_DESCRIPTIONS = (
    N_("Boots in seconds, and shows its name and PCI devices."),
    N_("Debian 12 with the Xfce desktop, JupyterLab and SSH"),
    N_("Debian 12 with JupyterLab and SSH"),
)


class Firmware(StrEnum):
    BIOS = "bios"
    # UEFI comes with a TPM.
    UEFI = "uefi"


class DiskBus(StrEnum):
    VIRTIO = "virtio"
    SATA = "sata"


class NetworkModel(StrEnum):
    VIRTIO = "virtio"
    E1000 = "e1000"


class VirtualHardware:
    """The columns for the emulated hardware on which a system was installed."""

    firmware: Mapped[Firmware] = mapped_column(text_enum(Firmware), default=Firmware.BIOS)
    # This applies only to UEFI.
    secure_boot: Mapped[bool] = mapped_column(default=True, server_default=true())
    disk_bus: Mapped[DiskBus] = mapped_column(
        text_enum(DiskBus), default=DiskBus.VIRTIO, server_default=DiskBus.VIRTIO.value
    )
    network_model: Mapped[NetworkModel] = mapped_column(
        text_enum(NetworkModel), default=NetworkModel.VIRTIO, server_default="virtio"
    )


VIRTUAL_HARDWARE = ("firmware", "secure_boot", "disk_bus", "network_model")


class GuestSystem(StrEnum):
    """The operating system of a template's guest."""

    LINUX = "linux"
    WINDOWS = "windows"
    OTHER = "other"
    # An image that is booted with the kernel of the built-in tiny guest.
    TINY = "tiny"


class ImageOrigin(StrEnum):
    """Where a version's image came from."""

    UPLOAD = "upload"
    POOL = "pool"
    DESKTOP = "desktop"


class ImageState(StrEnum):
    UPLOADING = "uploading"
    PREPARING = "preparing"
    READY = "ready"
    FAILED = "failed"
    DELETED = "deleted"


class Template(VirtualHardware, Base):
    """An image, with the settings for the desktops that are made from it."""

    __tablename__ = "templates"
    __table_args__ = (unique_unless_deleted("templates", "name"),)

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80))
    description: Mapped[str] = mapped_column(String(500), default="")
    # The teacher who made the template and may change it, if any.
    owner_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    # Whether this is the tiny guest. Any node can build its image, so it has no versions.
    built_in: Mapped[bool] = mapped_column(default=False)
    system: Mapped[GuestSystem] = mapped_column(text_enum(GuestSystem), default=GuestSystem.LINUX)
    network: Mapped[str | None] = mapped_column(String(255))
    # Whether its guests are kept apart from the other guests on their network.
    isolated: Mapped[bool] = mapped_column(default=True, server_default=true())
    memory_mib: Mapped[int]
    vcpus: Mapped[int]
    # The size of the system disk. None means the size of the image.
    disk_gib: Mapped[int | None]
    min_vram_gib: Mapped[int | None]
    # The profiles that its desktops may use. An empty list allows any.
    profiles: Mapped[list[str]] = mapped_column(JSON, default=list)
    # The fields of each `WebApp` that its guests serve. `web_apps` reads them.
    apps: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list, server_default="[]")
    share_list_id: Mapped[int] = mapped_column(ForeignKey("share_lists.id"))
    deleted_at: Mapped[Moment | None]

    owner: Mapped[User | None] = relationship()
    share_list: Mapped[ShareList] = relationship()
    history: Mapped[list["TemplateVersion"]] = relationship(
        back_populates="template", order_by="TemplateVersion.number.desc()"
    )

    @property
    def shown_description(self) -> str:
        """Its description, which is in the reader's language if the site wrote it."""
        is_ours = self.description in _OUR_DESCRIPTIONS
        return translate(self.description) if is_ours else self.description

    @property
    def web_apps(self) -> list[WebApp]:
        """The apps that it lists, and the tiny guest's own unless one of them has that port."""
        listed = [WebApp.of(app) for app in self.apps]
        serves = self.system is GuestSystem.TINY and self.network
        if serves and all(app.port != TINY_GUEST_APP.port for app in listed):
            return [*listed, TINY_GUEST_APP]
        return listed

    @property
    def has_login(self) -> bool:
        """Whether its guests get the owner's account and keys from a seed disk."""
        tiny_with_ssh = self.system is GuestSystem.TINY and bool(self.network)
        return self.system is GuestSystem.LINUX or tiny_with_ssh

    @property
    def versions(self) -> list["TemplateVersion"]:
        """Its versions that are not deleted, newest first. `history` has the deleted ones too."""
        return [version for version in self.history if version.state is not ImageState.DELETED]

    @property
    def current(self) -> "TemplateVersion | None":
        """The newest version that is ready."""
        return next((v for v in self.history if v.state is ImageState.READY), None)

    @property
    def state(self) -> str:
        if self.built_in or self.current:
            return ImageState.READY
        return next((version.state for version in self.versions), "no_image")


class TemplateVersion(Base):
    """One image of a template. It never changes, because desktops' disks are overlays on it."""

    __tablename__ = "template_versions"
    __table_args__ = (UniqueConstraint("template_id", "number"),)

    id: Mapped[Id]
    template_id: Mapped[int] = mapped_column(ForeignKey("templates.id"))
    number: Mapped[int]
    note: Mapped[str] = mapped_column(String(200), default="")
    origin: Mapped[ImageOrigin] = mapped_column(text_enum(ImageOrigin))
    # The name of the file, volume or desktop that it came from.
    source: Mapped[str] = mapped_column(String(255))
    state: Mapped[ImageState] = mapped_column(text_enum(ImageState))
    error: Mapped[str | None] = mapped_column(Text)
    # `size` is that of the image file, and `capacity` that of the disk that a guest sees, in bytes.
    size: Mapped[int | None] = mapped_column(BigInteger)
    capacity: Mapped[int | None] = mapped_column(BigInteger)
    format: Mapped[str | None] = mapped_column(String(8))
    # The SHA-256 of each block of the image, recorded when it was first copied.
    digests: Mapped[list[str]] = mapped_column(JSON, default=list, deferred=True)
    checksum: Mapped[str | None] = mapped_column(String(64))
    # Whether the accounts and the identity of the desktop from which it is saved are removed.
    cleaned: Mapped[bool] = mapped_column(default=False, server_default=false())
    made_by_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    created_at: Mapped[Moment]

    template: Mapped[Template] = relationship(back_populates="history")
    made_by: Mapped[User | None] = relationship()
    copies: Mapped[list["ImageCopy"]] = relationship(
        back_populates="version", order_by="ImageCopy.id"
    )


class ImageCopy(Base):
    """The copy of a version's image in one storage pool."""

    __tablename__ = "image_copies"

    id: Mapped[Id]
    version_id: Mapped[int] = mapped_column(ForeignKey("template_versions.id"), index=True)
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    # None means the pool that the site creates on the node.
    pool_id: Mapped[int | None] = mapped_column(ForeignKey("storage_pools.id", ondelete="SET NULL"))
    volume: Mapped[str] = mapped_column(String(255))
    # An adopted volume is someone else's file, which the site never writes to or deletes.
    adopted: Mapped[bool] = mapped_column(default=False)
    state: Mapped[ImageState] = mapped_column(text_enum(ImageState))
    error: Mapped[str | None] = mapped_column(Text)
    # How many bytes have been written, read back and found correct.
    copied: Mapped[int] = mapped_column(BigInteger, default=0)

    version: Mapped[TemplateVersion] = relationship(back_populates="copies")
    node: Mapped[Node] = relationship()
    pool: Mapped[StoragePool | None] = relationship()

    @property
    def percent(self) -> int:
        if self.state is ImageState.READY:
            return 100
        return 100 * self.copied // self.version.size if self.version.size else 0
