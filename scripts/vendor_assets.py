"""Build hook: copies the pinned front-end libraries to static/vendor, and compiles catalogues."""

import hashlib
import runpy
import shutil
import subprocess
import zipfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Tabler's dist/libs stays out: some of it may not be redistributed.
COPIES = {
    "@devolutions/iron-remote-desktop-rdp/iron-remote-desktop-rdp.js": "ironrdp/rdp.js",
    "@devolutions/iron-remote-desktop-rdp/package.json": "ironrdp/package.json",
    "@event-calendar/build/dist/event-calendar.min.css": "calendar/event-calendar.min.css",
    "@event-calendar/build/dist/event-calendar.min.js": "calendar/event-calendar.min.js",
    "@kubevirt-ui-ext/vnc-keymaps/dist/index.js": "vnc-keymaps/index.js",
    "@kubevirt-ui-ext/vnc-keymaps/LICENSE": "vnc-keymaps/LICENSE",
    "@novnc/novnc/core": "novnc/core",
    "@novnc/novnc/vendor": "novnc/vendor",
    "@novnc/novnc/LICENSE.txt": "novnc/LICENSE.txt",
    "@tabler/core/dist/css/tabler.min.css": "tabler/tabler.min.css",
    "@tabler/core/dist/js/tabler.min.js": "tabler/tabler.min.js",
    "@tabler/icons/LICENSE": "tabler/LICENSE",
    "@xterm/addon-fit/lib/addon-fit.mjs": "xterm/addon-fit.js",
    "@xterm/xterm/css/xterm.css": "xterm/xterm.css",
    "@xterm/xterm/lib/xterm.mjs": "xterm/xterm.js",
    "@xterm/xterm/LICENSE": "xterm/LICENSE",
    "htmx.org/dist/htmx.min.js": "htmx/htmx.min.js",
    "htmx.org/LICENSE": "htmx/LICENSE",
    "idiomorph/dist/idiomorph.esm.js": "idiomorph/idiomorph.esm.js",
    "idiomorph/LICENSE": "idiomorph/LICENSE",
    "uplot/dist/uPlot.esm.js": "uplot/uPlot.esm.js",
    "uplot/dist/uPlot.min.css": "uplot/uPlot.min.css",
    "uplot/LICENSE": "uplot/LICENSE",
}


def vendor(root: Path) -> None:
    target = root / "static" / "vendor"
    stamp = target / "stamp"
    recipe = (root / "package-lock.json").read_bytes() + Path(__file__).read_bytes()
    digest = hashlib.sha256(recipe).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    npm = shutil.which("npm")
    if npm is None:
        raise SystemExit("Building Bookables needs npm (Node.js) for its front-end libraries.")
    install = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=root, check=True)
    modules = root / "node_modules"
    shutil.rmtree(target, ignore_errors=True)
    for source, destination in COPIES.items():
        (target / destination).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if (modules / source).is_dir() else shutil.copyfile
        copy(modules / source, target / destination)
    # Pages inline the few icons that they use; one archive spares the package 5,000 files.
    with zipfile.ZipFile(target / "tabler" / "icons.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for icon in sorted((modules / "@tabler/icons/icons/outline").glob("*.svg")):
            archive.writestr(icon.name, icon.read_bytes())
    stamp.write_text(digest)


class VendorAssets(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        vendor(Path(self.root))
        # A build cannot import from the project's folder.
        runpy.run_path(f"{self.root}/scripts/catalogues.py")["compile_all"]()
