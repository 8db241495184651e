"""In the fault run, one desktop is resized and restored, one moved, and one purged."""

import os
from contextlib import suppress

from sqlalchemy import select

from bookables.models.desktops import Desktop
from bookables.services.desktops import (
    deleted_desktops,
    desktop_sizes,
    desktops,
    resets,
    restore_points,
)
from bookables.services.people import users
from bookables.services.resources import disk_moves
from bookables.services.storage import disk_operations, images, purging
from tests.support.disks import disk_file, files_of
from tests.support.faults.world import SIMULATED_NODES, SIMULATED_PROFILE
from tests.support.sites import eventually

RESTORED, MOVED, PURGED = NAMES = ("restored", "moved", "purged")
NODE, POOL, MEMORY_MIB = SIMULATED_NODES[0], "elsewhere", 512


class DiskWork:
    def __init__(self, site):
        self.site, self.contents = site, os.urandom(2**20)
        desktop = {"owner": "x3", "profile": SIMULATED_PROFILE, "node": NODE}
        site.apply({"desktops": [desktop | {"name": name} for name in NAMES]})
        site.apply({"pools": [{"name": POOL, "nodes": [NODE]}]})
        eventually(lambda: all(map(self._is_at_rest, NAMES)))
        self.ids = {name: site.row_id(name) for name in NAMES}
        self.uuids = {n: site.rows(select(Desktop.uuid).filter_by(name=n))[0] for n in NAMES}
        for name in NAMES:
            disk_file(site, name).write_bytes(self.contents)
        with site.app.app_context():
            resets.reset(users.get_user("root"), self.ids[RESTORED])
            desktops.delete(users.get_user("root"), self.ids[PURGED])
        eventually(lambda: self._is_at_rest(RESTORED))

    def begin(self):
        with self.site.app.app_context():
            root, ids = users.get_user("root"), self.ids
            desktop_sizes.change(root, ids[RESTORED], {"memory_mib": MEMORY_MIB})
            (point,) = purging.points_of(desktops.find_named(RESTORED))
            restore_points.restore(root, ids[RESTORED], point.id)
            disk_moves.begin(root, [ids[MOVED]], images.find_location(NODE, POOL))
            deleted_desktops.purge(root, ids[PURGED])

    def is_done(self):
        """Whether all three have finished. The moving disk must be whole at every moment."""
        site = self.site
        with suppress(FileNotFoundError):
            # The file is gone if the move has just finished, and its original has been erased.
            assert disk_file(site, MOVED).read_bytes() == self.contents
        if not (self._is_at_rest(RESTORED) and self._is_at_rest(MOVED)):
            return False
        return len(files_of(site, self.uuids[MOVED])) == 1 and not files_of(
            site, self.uuids[PURGED]
        )

    def check(self):
        assert files_of(self.site, self.uuids[MOVED]) == [(POOL, self.contents)]
        assert disk_file(self.site, RESTORED).read_bytes() == self.contents
        with self.site.host(NODE) as host:
            assert host.domain(self.uuids[RESTORED]).memory_mib == MEMORY_MIB

    def _is_at_rest(self, name):
        with self.site.app.app_context():
            desktop = desktops.find_named(name)
            return desktop.power == "stopped" and not disk_operations.running(desktop)
