"""Stores a simulated host's images as plain files. No guest ever boots from them."""

import shutil
from pathlib import Path
from urllib.parse import quote, unquote

from hypervisor.errors import BadImage, PoolFull
from hypervisor.images import PoolInfo
from hypervisor.model import BaseImage, DesktopSpec, HostConfig
from hypervisor.simulated.store import Store

# These bytes stand in for a desktop's disk, and for any existing volume that an admin names.
_BLANK = bytes(2**16)


class SimulatedImages:
    def __init__(self, config: HostConfig) -> None:
        self._root = config.state_dir / "simulated" / "pools"
        self._store = Store(config)

    def pool(self, name: str) -> PoolInfo:
        folder = self._folder(name)
        usage = shutil.disk_usage(folder)
        names = (unquote(path.stem) for path in folder.iterdir())
        return PoolInfo(
            usage.total, usage.free, [n for n in names if not n.startswith("bookables-")]
        )

    def size(self, image: BaseImage) -> int | None:
        path = self._path(image)
        if not path.exists() and not image.volume.startswith("bookables-"):
            path.write_bytes(_BLANK)
        return path.stat().st_size if path.exists() else None

    def read(self, image: BaseImage, offset: int, length: int) -> bytes:
        with self._path(image).open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def begin(self, image: BaseImage, size: int) -> None:
        if size > self.pool(image.pool).available:
            raise PoolFull(f"Storage pool {image.pool} is full.")
        with self._path(image).open("wb") as file:
            file.truncate(size)

    def write(self, image: BaseImage, offset: int, data: bytes) -> None:
        with self._path(image).open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def capture(self, spec: DesktopSpec, image: BaseImage, *, clean: bool = False) -> None:
        self._path(image).write_bytes(_BLANK)

    def flatten(self, source: BaseImage, image: BaseImage) -> None:
        if self.size(source) is None:
            raise BadImage(f"Storage pool {source.pool} has no volume named {source.volume}.")
        shutil.copyfile(self._path(source), self._path(image))

    def ensure(self, image: BaseImage) -> None:
        """Creates a small file that stands in for a desktop's disk, unless it exists."""
        if not (path := self._path(image)).exists():
            path.write_bytes(image.volume.encode().ljust(512, b"\0"))

    def delete_all(self, pool: str, prefix: str) -> None:
        for path in self._folder(pool).glob(f"{quote(prefix, safe='')}*"):
            path.unlink(missing_ok=True)

    def delete(self, image: BaseImage) -> None:
        self._path(image).unlink(missing_ok=True)

    def _folder(self, pool: str) -> Path:
        self._store.require_reachable()
        folder = self._root / f"{quote(pool, safe='')}.pool"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _path(self, image: BaseImage) -> Path:
        return self._folder(image.pool) / f"{quote(image.volume, safe='')}.volume"
