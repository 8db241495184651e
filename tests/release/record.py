"""Records what the release offers and stores, for the tests in this folder.

To add a release, set `RELEASE` in `tests/support/release.py`, run
`python -m tests.release.record`, and commit the new folder under `recorded/`.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.release.recordings import FOLDER
from tests.support.release import RELEASE, REPOSITORY, unpack_release

RECORDERS = ("record_interface", "record_site")


def main():
    """Runs today's recorders inside the released source, so that the release's code answers."""
    target = FOLDER / RELEASE[:7]
    if target.exists():
        sys.exit(f"{target} exists. What a release recorded must not change.")
    with tempfile.TemporaryDirectory() as name:
        source, draft = unpack_release(Path(name, "source")), Path(name, "recording")
        shutil.copytree(Path(__file__).parent, source / "tests/release", dirs_exist_ok=True)
        # The pages need the vendored assets, which git does not hold.
        (source / "static/vendor").symlink_to(REPOSITORY / "static/vendor")
        draft.mkdir()
        for recorder in RECORDERS:
            command = [sys.executable, "-m", f"tests.release.{recorder}", draft]
            subprocess.run(command, cwd=source, check=True)
        shutil.copytree(draft, target)


if __name__ == "__main__":
    main()
