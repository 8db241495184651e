"""The released commit that main must stay compatible with, and its source."""

import subprocess
from pathlib import Path

RELEASE = "cd7ef448d48c3ccb9262572c75168b204d9c91a3"
REPOSITORY = Path(__file__).parents[2]


def unpack_release(folder) -> Path:
    """Unpacks the released source into `folder`, and returns that folder.

    The source comes from the repository's history, so a shallow clone must fetch it first.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=REPOSITORY, stdout=subprocess.PIPE, check=True
    )
    subprocess.run(["tar", "--extract"], cwd=folder, input=archive.stdout, check=True)
    return folder
