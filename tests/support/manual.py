"""The commands in the manual's set-up steps, so that tests run what an admin would paste."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"

BUILD = "deployment.md", "1. Build the wheel"
INSTALL = "deployment.md", "2. Install the program"
START = "deployment.md", "3. Start the site"
BACK_UP = "deployment.md", "Backups"
PREPARE_NODE = "hosts.md", "1. Prepare the node"
SET_UP_NODE = "hosts.md", "2. Set it up"
ADD_NODE = "hosts.md", "3. Add it to the site"
PROVE = "hosts.md", "4. Prove it"
SERVER_AS_NODE = "hosts.md", "The server as a node"
PIPE_TO_NODE = "hosts.md", "A node that the server's root cannot log in to"
# The deployment test follows these. A new block of commands must be run there too.
BLOCKS_FOLLOWED = {
    **dict.fromkeys([BUILD, INSTALL, START, BACK_UP, PREPARE_NODE, ADD_NODE, PROVE], 1),
    **{SET_UP_NODE: 2, SERVER_AS_NODE: 1, PIPE_TO_NODE: 1},
}


def sections(page):
    """The text under each heading of a page."""
    parts = re.split(r"(?m)^#{2,} (.*)\n", (DOCS / page).read_text())
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def blocks(section, language="sh"):
    page, heading = section
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", sections(page)[heading])


def commands(section):
    """Each command of the section, with its continuation lines."""
    return re.findall(r"(?:.*\\\n)*.+", "".join(blocks(section)))


def apt_installs(*chosen):
    """The arguments of each `apt-get install` in these sections."""
    lines = [shlex.split(line.replace("\\\n", "")) for s in chosen for line in commands(s)]
    return [words[2:] for words in lines if words[:2] == ["apt-get", "install"]]
