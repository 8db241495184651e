"""Packs the set-up of a node into one Python script, which can be piped to `python3` there."""

import base64
import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from hypervisor.install.node import Options

# Python reads all of a script before it runs any, so one that the pipe cut short does nothing.
_SCRIPT = '''\
# This sets up a Bookables node. Run it there as root, with Python 3.9 or later.
import base64, sys, tempfile, zipfile

with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
    archive.write(base64.b64decode("""
{packed}"""))
    archive.flush()
    sys.path.insert(0, archive.name)
    from hypervisor.install.node import main

    main(zipfile.ZipFile(archive.name).read)
'''


def build(options: Options, files: Mapping[str, bytes]) -> str:
    members = {**files, "options.json": json.dumps(asdict(options)).encode()}
    members["hypervisor/__init__.py"] = b""
    package = Path(__file__).parents[1]
    for path in sorted([*package.glob("install/*.py"), *package.glob("helper/*.py")]):
        members[f"hypervisor/{path.parent.name}/{path.name}"] = path.read_bytes()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return _SCRIPT.format(packed=base64.encodebytes(packed.getvalue()).decode())
