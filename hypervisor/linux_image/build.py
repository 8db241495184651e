"""The steps that turn Debian's packages into a bootable qcow2 image.

recipe/ holds the lists of packages and the scripts that the steps run. base/ and desktop/ hold the
files that are copied into the image.
"""

import hashlib
import shlex
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hypervisor.cache import cache_dir
from hypervisor.errors import HostError
from hypervisor.linux_image import machine, mirrors, namespaces, nvidia
from hypervisor.linux_image.progress import OutputCounter, Progress
from hypervisor.locking import file_lock

# The services listen on these ports, which their scripts in base/ and desktop/ name too.
JUPYTER_PORT, SELKIES_PORT = 8888, 8080
# Installed packages are reused for this long, which makes a second try with a driver quick.
CACHE_DAYS = 7
_SOURCE = Path(__file__).parent
_RECIPE = _SOURCE / "recipe"


@dataclass(frozen=True)
class ImageOptions:
    desktop: bool = True
    mirrors: Sequence[str] = ()
    driver: Path | None = None
    licence_token: Path | None = None
    # If true, the packages are installed again even if the cache has them.
    refresh: bool = False


class ImageBuild:
    """Making one checks the options and this computer. Both that and `run` raise `HostError`."""

    def __init__(self, options: ImageOptions, output: Path, progress: Progress) -> None:
        self._options, self._output, self._progress = options, output, progress
        self._folder = cache_dir() / "linux-image"
        self._work = self._folder / "work"
        self._root = self._work / "root"
        machine.check_tools()
        self._nvidia_files = nvidia.files_to_install(options.driver, options.licence_token)
        self._sources = mirrors.sources(options.mirrors)
        # While a build runs, this folder holds the mirrors' passwords and set-user-ID programs.
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        gib = (4 if options.desktop else 2) + (2 if options.driver else 0)
        # The folder holds the image's files, their archive and the raw disk at the same time.
        machine.check_room([(self._folder, 3 * gib), (output.parent, gib)])

    def run(self) -> None:
        with self._empty_work_folder():
            (self._work / "sources.list").write_text("\n".join([*self._sources, ""]))
            (self._work / "apt.conf").write_text("\n".join([*mirrors.apt_options(), ""]))
            self._get_packages()
            variants = ["base", "desktop"] if self._options.desktop else ["base"]
            self._run_in_image("Setting up the services", "configure.sh", *variants)
            if self._nvidia_files:
                (self._work / "nvidia").mkdir()
                for name, path in self._nvidia_files.items():
                    shutil.copyfile(path, self._work / "nvidia" / name)
                self._run_in_image("Installing the NVIDIA driver", "nvidia.sh")
            self._run_in_image("Removing keys and logs", "clean.sh")
            self._run_in_image("Writing the disk", "disk.sh")
            convert = ["qemu-img", "convert", "-f", "raw", "-O", "qcow2"]
            self._run("Converting it to qcow2", *convert, self._work / "disk.raw", self._output)

    @contextmanager
    def _empty_work_folder(self) -> Iterator[None]:
        self._progress.step("Preparing, once no other build is running")
        with file_lock(self._folder / "lock"):
            # A build that was killed may have left the folder, with files of other accounts in it.
            remove = ("rm", "-rf", "--one-file-system", self._work)
            namespaces.run(*remove)
            try:
                self._root.mkdir(parents=True)
                self._root.chmod(0o755)
                yield
            finally:
                namespaces.run(*remove)

    def _get_packages(self) -> None:
        """Fills the image's root folder with the Debian and Python packages."""
        variant = "desktop" if self._options.desktop else "light"
        archive = self._folder / f"{variant}-{self._packages_digest()}.tar"
        tar = ["tar", "--directory", str(self._root), "--numeric-owner", "--xattrs-include=*"]
        if self._is_reusable(archive):
            day = time.strftime("%Y-%m-%d", time.localtime(archive.stat().st_mtime))
            self._run(f"Reusing the packages installed on {day}", *tar, "-xf", archive)
            return
        self._install_debian()
        # With the system's packages in view, pip lets the owner add their own under their home.
        jupyter = ("jupyterlab", "--system-site-packages")
        self._run_in_image("Installing JupyterLab", "python-program.sh", *jupyter)
        if self._options.desktop:
            self._run_in_image("Installing Selkies", "python-program.sh", "selkies")
        self._run_in_image("Removing keys and logs", "clean.sh")
        draft = self._work / "packages.tar"
        self._run("Keeping the packages", *tar, "--xattrs", "--exclude=./dev/*", "-cf", draft, ".")
        for older in self._folder.glob(f"{variant}-*.tar"):
            older.unlink()
        draft.rename(archive)

    def _is_reusable(self, archive: Path) -> bool:
        if self._options.refresh or not archive.exists():
            return False
        return time.time() - archive.stat().st_mtime < CACHE_DAYS * 24 * 3600

    def _packages_digest(self) -> str:
        scripts = ("before-packages.sh", "python-program.sh", "../requirements.lock")
        texts = [(_RECIPE / name).read_text() for name in scripts]
        parts = [*self._packages(), *self._sources, *texts]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]

    def _packages(self) -> list[str]:
        lists = ["packages.txt", *(["desktop-packages.txt"] if self._options.desktop else [])]
        lines = [line for name in lists for line in (_RECIPE / name).read_text().splitlines()]
        return [package for line in lines for package in line.partition("#")[0].split()]

    def _install_debian(self) -> None:
        self._run(
            "Installing Debian's packages",
            *("mmdebstrap", "--verbose", "--mode=root", "--variant=apt", "--format=directory"),
            f"--include={','.join(self._packages())}",
            f"--aptopt={self._work / 'apt.conf'}",
            "--dpkgopt=force-unsafe-io",
            f'--setup-hook=sh {shlex.quote(str(_RECIPE / "before-packages.sh"))} "$1"',
            mirrors.SUITE,
            self._root,
            *([self._work / "sources.list"] if self._sources else []),
        )

    def _run_in_image(self, title: str, script: str, *arguments: str) -> None:
        inside = ("sh", f"/run/source/recipe/{script}", *arguments)
        self._run(title, "sh", _RECIPE / "enter.sh", self._work, *inside)

    def _run(self, title: str, *command: str | Path) -> None:
        self._progress.step(title)
        try:
            namespaces.run(*command, on_line=OutputCounter(self._progress))
        except HostError as error:
            raise HostError(f"{title} failed. Its last lines were:\n{error}") from error
