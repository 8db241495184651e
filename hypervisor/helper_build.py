"""Packs the host helper and `pynvml` into one executable zip file, which needs only Python."""

import importlib.util
import io
import py_compile
import tempfile
import zipfile
from pathlib import Path

from hypervisor.helper.version import build_id, helper_sources

__all__ = ["build", "build_id"]

# The -I flag keeps the helper, which runs as root, from importing anything through the caller's
# environment or folder.
_SHEBANG = b"#!/usr/bin/python3 -I\n"


def build() -> bytes:
    """Returns the contents of the file that an admin installs on each host."""
    nvml = importlib.util.find_spec("pynvml")
    assert nvml and nvml.origin, "nvidia-ml-py is a dependency"
    sources = {
        "__main__.py": b"from hypervisor.helper.main import main\n\nmain()\n",
        "hypervisor/__init__.py": b"",
        "pynvml.py": Path(nvml.origin).read_bytes(),
    }
    sources |= {f"hypervisor/helper/{name}": text for name, text in helper_sources().items()}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, source in sources.items():
            archive.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)
            archive.writestr(
                zipfile.ZipInfo(f"{name}c"), _compiled(name, source), zipfile.ZIP_DEFLATED
            )
    return _SHEBANG + packed.getvalue()


def _compiled(name: str, source: bytes) -> bytes:
    """Returns bytecode, so that the host need not compile the helper at every call.

    A host with another version of Python ignores the bytecode, and uses the source.
    """
    with tempfile.TemporaryDirectory() as folder:
        plain, compiled = Path(folder, "source.py"), Path(folder, "source.pyc")
        plain.write_bytes(source)
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        py_compile.compile(str(plain), str(compiled), name, True, invalidation_mode=unchecked)
        return compiled.read_bytes()
