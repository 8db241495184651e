"""Writes the interface of the code that is running into a folder. `record.py` runs this."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.release import interface, site_file
from tests.release.recordings import write_json
from tests.support.inline import InlineSite
from tests.support.live import LiveSite
from tests.support.sites import campus


def record(folder):
    write_json(folder / "commands.json", interface.commands(), depth=2)
    with tempfile.TemporaryDirectory() as name, closing(InlineSite(Path(name))) as site:
        write_json(folder / "openapi.json", interface.openapi(site), depth=3)
        found = {
            "pages": interface.page_addresses(site),
            "environment": interface.environment_variables(),
            "health_checks": interface.health_checks(site),
            "settings": interface.default_settings(site),
            "stored_choices": interface.stored_choices(),
        }
        write_json(folder / "site-file.json", site_file.accepted_values(site), depth=1)
    with tempfile.TemporaryDirectory() as name, closing(LiveSite(Path(name))) as live:
        live.start_redis()
        live.apply(campus())
        found["metrics"] = interface.metrics(live, live.token("root"))
    write_json(folder / "interface.json", found, depth=2)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
