"""Domains with no guest, which cost the lab little to run."""

from contextlib import closing
from uuid import uuid4

import libvirt

# With no emulated adapter, so its console can show only what its GPU draws.
_BARE = """<domain type='qemu'><name>{0}</name><uuid>{0}</uuid><memory unit='MiB'>64</memory>
<os><type machine='q35'>hvm</type></os><devices><controller type='usb' model='none'/>
<graphics type='vnc'><listen type='socket'/></graphics><video><model type='none'/></video>
<memballoon model='none'/></devices></domain>"""


def define_bare(lab):
    uuid = str(uuid4())
    with closing(libvirt.open(lab.uri)) as connection:
        connection.defineXML(_BARE.format(uuid))
    return uuid
