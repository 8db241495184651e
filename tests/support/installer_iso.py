r"""A small installer ISO, and a disc of "drivers" for it to copy.

The installer boots from a CD drive under BIOS, or under UEFI without Secure Boot. It needs no
input: it writes a busybox system to the first disk, SATA or virtio, and powers off. That disk must
be blank, and hold at least `DISK_MIB`. If it is not, the installer changes nothing and stays on.

The installed disk boots under either firmware, with UEFI from \EFI\BOOT\BOOTX64.EFI. It runs QEMU's
guest agent and a DHCP client, and obeys the power button. It has drivers for virtio, AHCI, ISO 9660
(`mount /dev/sr0 /mnt`), e1000 and e1000e. Only /home is on the disk. In it, `COPIED_FILE` has the
text of the drivers disc, if that was in a drive during the installation.

`cat /etc/role` says which of the two is running: `installer` or `installed`.
Give either of them `MEMORY_MIB`.
"""

import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from hypervisor import tiny_guest
from hypervisor.cache import cached_build
from hypervisor.tiny_guest import distribution, initramfs

COPIED_FILE = "/home/drivers/driver.txt"
DISK_MIB = 64
# With 256 MiB, OVMF leaves the kernel no room to unpack itself.
MEMORY_MIB = 512

_INIT = Path(__file__).with_suffix(".sh")
_GRUB_FOR_BIOS = Path("/usr/lib/grub/i386-pc")
_SECTOR = 512
# The first sector and the length of the disk's two partitions. GRUB lies before them.
_BOOT, _HOME = (2048, 47 * 2048), (48 * 2048, (DISK_MIB - 48) * 2048)
# The checksums come first, because the modules that need them do not say so.
_MODULES = """
    crc32c_generic crct10dif_generic crc64_rocksoft_generic evdev button virtio_pci virtio_console
    virtio_blk ahci sd_mod sr_mod isofs ext4 virtio_net e1000 e1000e
"""


def build_installer(folder):
    """Puts installer.iso in the folder, and returns its path. Only the first call builds it."""
    built = cached_build("installer-iso", [Path(__file__), _INIT], _build)
    return Path(shutil.copyfile(built / "installer.iso", Path(folder, "installer.iso")))


def build_drivers_disc(folder, text):
    """Puts drivers.iso in the folder, and returns its path. Its one file holds the text."""
    iso = Path(folder, "drivers.iso")
    with tempfile.TemporaryDirectory() as disc:
        Path(disc, Path(COPIED_FILE).name).write_text(text)
        _write_iso(iso, disc, "DRIVERS")
    return iso


def _build(output):
    with tempfile.TemporaryDirectory(dir=output.parent) as name:
        scratch = Path(name)
        disc = scratch / "disc"
        _write_system(disc / "installer", scratch)
        _write_disk(disc / "installer/disk.img", disc / "installer", scratch)
        (disc / "bios.img").write_bytes(_grub("i386-pc-eltorito", "installer", scratch))
        _write_efi_partition(disc / "efi.img", 2880, "installer", scratch)
        bios = ["-b", "bios.img", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
        uefi = ["-eltorito-alt-boot", "-e", "efi.img", "-no-emul-boot"]
        _write_iso(output / "installer.iso", disc, "INSTALLER", *bios, *uefi)


def _write_system(folder, scratch):
    """Writes the kernel and the initrd, which the installer and the installed system share."""
    kernel = distribution.find_kernel(scratch / "kernel")
    agent = distribution.find_agent(scratch / "agent")
    assert agent, "apt could not supply qemu-guest-agent"
    files = {
        "bin/busybox": distribution.find_busybox(scratch / "busybox").read_bytes(),
        "bin/lease": Path(tiny_guest.__file__).with_name("lease.sh").read_bytes(),
        "init": _INIT.read_bytes(),
        **agent,
    }
    folder.mkdir(parents=True)
    shutil.copyfile(kernel.image, folder / "kernel")
    (folder / "initrd").write_bytes(initramfs.pack(files, kernel.modules(_MODULES.split())))


def _write_disk(path, system, scratch):
    """Writes the start of the installed disk, which is all of it but the file system for /home."""
    boot = scratch / "boot.img"
    _write_efi_partition(boot, _BOOT[1], "installed", scratch)
    _run("mmd", "-i", boot, "::installed")
    _run("mcopy", "-i", boot, system / "kernel", system / "initrd", "::installed")
    table = b"".join(
        struct.pack("<B3xB3xII", active, kind, *extent)
        for active, kind, extent in ((0x80, 0xEF, _BOOT), (0, 0x83, _HOME))
    )
    # GRUB's first sector loads the rest of it from the sectors that follow.
    code = (_GRUB_FOR_BIOS / "boot.img").read_bytes()[:440].ljust(446, b"\0")
    start = code + table.ljust(64, b"\0") + b"\x55\xaa" + _grub("i386-pc", "installed", scratch)
    image = start.ljust(_BOOT[0] * _SECTOR, b"\0") + boot.read_bytes()
    # The disk is blank, so the installer need not spend time on writing zeros.
    path.write_bytes(image.rstrip(b"\0"))


def _write_efi_partition(path, sectors, role, scratch):
    loader = scratch / "BOOTX64.EFI"
    loader.write_bytes(_grub("x86_64-efi", role, scratch))
    _run("mformat", "-i", path, "-C", "-T", str(sectors), "-h", "2", "-s", "32", "::")
    _run("mmd", "-i", path, "::EFI", "::EFI/BOOT")
    _run("mcopy", "-i", path, loader, "::EFI/BOOT")


def _grub(platform, role, scratch):
    """Returns a GRUB with no menu, which boots the kernel in the folder that is named `role`."""
    script, image = scratch / "grub.cfg", scratch / "grub.img"
    script.write_text(
        f"search.file /{role}/kernel root\n"
        f"linux /{role}/kernel {tiny_guest.command_line(role)} role={role}\n"
        f"initrd /{role}/initrd\n"
        "boot\n"
    )
    modules = ["part_msdos", "fat", "iso9660", "search_fs_file", "linux", "boot"]
    modules.append("efi_gop" if platform.endswith("efi") else "biosdisk")
    _run("grub-mkimage", "-O", platform, "-p", "/", "-c", script, "-o", image, *modules)
    return image.read_bytes()


def _write_iso(path, folder, label, *options):
    _run("xorriso", "-as", "mkisofs", "-r", "-J", "-V", label, *options, "-o", path, folder)


def _run(*command):
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
