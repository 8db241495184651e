"""Disk images for tests, and a shell in a running guest."""

import base64
import json
import subprocess
import time
from contextlib import suppress

import libvirt
import libvirt_qemu

from tests.support.sites import eventually

# mov ax,13h; int 10h; push 0A000h; pop es; xor di,di; mov cx,64000; mov al,2; rep stosb; hlt; jmp
_PAINT_GREEN = bytes.fromhex("b81300 cd10 6800a0 07 31ff b900fa b002 f3aa f4 ebfd")
BOOT_SECTOR = _PAINT_GREEN.ljust(510, b"\0") + b"\x55\xaa"


def qemu_img(*arguments):
    return subprocess.run(["qemu-img", *arguments], check=True, capture_output=True).stdout


def bootable_image(path, filler=b""):
    """A qcow2 disk whose boot sector paints the screen green."""
    raw = path.with_suffix(".raw")
    raw.write_bytes((BOOT_SECTOR + filler).ljust(2**20, b"\0"))
    qemu_img("convert", "-O", "qcow2", raw, path)
    raw.unlink()
    return path


def shell(raw, uuid, script, seconds=60, pause=0):
    """Runs the script through the guest's agent, once that is up, and returns its output.

    Answering takes much of a slow guest's time, so give it a `pause` between the questions.
    """
    domain = raw.lookupByUUIDString(uuid)

    def ask(command, **arguments):
        with suppress(libvirt.libvirtError):
            request = json.dumps({"execute": command, "arguments": arguments})
            return json.loads(libvirt_qemu.qemuAgentCommand(domain, request, 20, 0))["return"]

    def finished():
        time.sleep(pause)
        status = ask("guest-exec-status", pid=started["pid"])
        return status if status and status["exited"] else None

    run = {"path": "/bin/sh", "arg": ["-c", script], "capture-output": True}
    started = eventually(lambda: ask("guest-exec", **run), 180)
    return base64.b64decode(eventually(finished, seconds).get("out-data", "")).decode().strip()


def until(site, check, step=1):
    """Works an in-process site's tasks until the check holds, hurrying its clock along."""

    def worked():
        site.work()
        return check() or site.advance(step)

    return eventually(worked, 180)
