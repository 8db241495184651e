"""Stores simulated devices, domains and faults in a SQLite file that a site's processes share."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from functools import lru_cache

from hypervisor.errors import DomainMissing, HostError, HostUnreachable
from hypervisor.locking import file_lock
from hypervisor.model import Device, DomainInfo, DomainState, HostConfig

_SCHEMA = """
BEGIN;
CREATE TABLE devices (id TEXT PRIMARY KEY, card_uid TEXT, profile TEXT, slot INTEGER, node TEXT);
CREATE INDEX devices_by_card ON devices (card_uid);
CREATE TABLE domains (uuid TEXT PRIMARY KEY, name TEXT UNIQUE, record TEXT);
CREATE TABLE starts (uuid TEXT, at REAL);
CREATE TABLE faults (kind TEXT, target TEXT, amount REAL, PRIMARY KEY (kind, target));
PRAGMA user_version = 1;
COMMIT;
"""


class Fault(StrEnum):
    UNREACHABLE = "unreachable"
    HUNG = "hung"
    IGNORE_SHUTDOWN = "ignore_shutdown"
    SLOW_START = "slow_start"
    FAIL_START = "fail_start"
    FAIL_CREATE = "fail_create"
    FAIL_REMOVE = "fail_remove"


@dataclass
class Domain:
    uuid: str
    name: str
    memory_mib: int
    vcpus: int
    foreign: bool = False
    device_ids: list[str] = field(default_factory=list)
    # The name of the host that runs the domain, or None while the domain is off.
    node: str | None = None
    # When a slow start ends, as a POSIX time.
    ready_at: float | None = None

    def state(self, now: float) -> DomainState:
        if self.node is None:
            return DomainState.STOPPED
        if self.ready_at is not None and now < self.ready_at:
            return DomainState.STARTING
        return DomainState.RUNNING

    def info(self, now: float) -> DomainInfo:
        devices = tuple(self.device_ids)
        return DomainInfo(
            self.uuid, self.name, self.state(now), self.memory_mib, self.vcpus, devices
        )


@lru_cache(maxsize=1)
def _cached_infos(records: bytes) -> tuple[DomainInfo, ...] | None:
    """Parses all the stored domains, one a line. Returns None if `_cached_info` does for any.

    Both results are cached because every host lists every domain, so the parsing adds up.
    """
    infos = [info for record in records.splitlines() if (info := _cached_info(record))]
    complete = len(infos) == len(records.splitlines())
    return tuple(sorted(infos, key=lambda info: info.name)) if complete else None


@lru_cache(maxsize=10_000)
def _cached_info(record: bytes) -> DomainInfo | None:
    """Parses a stored domain. Returns None after a slow start, as the time then matters."""
    domain = Domain(**json.loads(record))
    return domain.info(0) if domain.ready_at is None else None


class State:
    """Reads and changes the store's contents. It is valid only while the store is open."""

    def __init__(self, db: sqlite3.Connection, now: Callable[[], float]) -> None:
        self._db, self._now = db, now

    def device(self, device_id: str) -> Device | None:
        query = "SELECT id, card_uid, profile, slot FROM devices WHERE id = ?"
        row = self._db.execute(query, (device_id,)).fetchone()
        return Device(*row) if row else None

    def require_device(self, device_id: str) -> None:
        if self.device(device_id) is None:
            raise HostError(f"Mediated device {device_id} was not found.")

    def devices_on(self, card_uid: str) -> tuple[Device, ...]:
        query = "SELECT id, card_uid, profile, slot FROM devices WHERE card_uid = ? ORDER BY rowid"
        return tuple(Device(*row) for row in self._db.execute(query, (card_uid,)))

    def add_device(self, node: str, device: Device) -> None:
        row = (device.id, device.card_uid, device.profile, device.slot, node)
        self._db.execute("INSERT INTO devices VALUES (?, ?, ?, ?, ?)", row)

    def remove_device(self, device_id: str) -> None:
        self._db.execute("DELETE FROM devices WHERE id = ?", (device_id,))

    def remove_devices_of(self, node: str) -> set[str]:
        ids = {row[0] for row in self._db.execute("SELECT id FROM devices WHERE node = ?", (node,))}
        self._db.execute("DELETE FROM devices WHERE node = ?", (node,))
        return ids

    def domains(self) -> list[Domain]:
        return self._domains("TRUE")

    def infos(self, now: float) -> tuple[DomainInfo, ...]:
        query = "SELECT CAST(group_concat(record, char(10)) AS BLOB) FROM domains"
        records = self._db.execute(query).fetchone()[0] or b""
        return _cached_infos(records) or tuple(domain.info(now) for domain in self.domains())

    def domain(self, uuid: str) -> Domain | None:
        return next(iter(self._domains("uuid = ?", uuid)), None)

    def require_domain(self, uuid: str) -> Domain:
        if domain := self.domain(uuid):
            return domain
        raise DomainMissing(f"The host has no domain {uuid}.")

    def holder_of(self, device_id: str) -> str | None:
        for domain in self._domains("instr(record, ?)", device_id):
            if domain.node is not None and device_id in domain.device_ids:
                return domain.name
        return None

    def _domains(self, condition: str, *values: str) -> list[Domain]:
        query = f"SELECT record FROM domains WHERE {condition} ORDER BY name"
        return [Domain(**json.loads(row[0])) for row in self._db.execute(query, values)]

    def add_domain(self, domain: Domain) -> None:
        row = (domain.uuid, domain.name, json.dumps(asdict(domain)))
        try:
            self._db.execute("INSERT INTO domains VALUES (?, ?, ?)", row)
        except sqlite3.IntegrityError:
            raise HostError(f"Another domain is already named {domain.name}.") from None

    def save(self, domain: Domain) -> None:
        row = (json.dumps(asdict(domain)), domain.uuid)
        self._db.execute("UPDATE domains SET record = ? WHERE uuid = ?", row)

    def remove_domain(self, uuid: str) -> None:
        self._db.execute("DELETE FROM domains WHERE uuid = ?", (uuid,))

    def power_on(self, domain: Domain, node: str, ready_at: float | None = None) -> None:
        for device_id in domain.device_ids:
            self.require_device(device_id)
            if holder := self.holder_of(device_id):
                raise HostError(f"Device {device_id} is in use by domain {holder}.")
        domain.node, domain.ready_at = node, ready_at
        self.save(domain)
        self._db.execute("INSERT INTO starts VALUES (?, ?)", (domain.uuid, self._now()))

    def power_off(self, domain: Domain) -> None:
        domain.node = domain.ready_at = None
        self.save(domain)

    def start_count(self, uuid: str) -> int:
        query = "SELECT count(*) FROM starts WHERE uuid = ?"
        return int(self._db.execute(query, (uuid,)).fetchone()[0])

    def starts_since(self, moment: float) -> list[float]:
        query = "SELECT at FROM starts WHERE at >= ?"
        return [row[0] for row in self._db.execute(query, (moment,))]

    def fault(self, kind: Fault, target: str) -> float:
        """Returns the fault's remaining count or its duration, or 0 if it is not set."""
        query = "SELECT amount FROM faults WHERE kind = ? AND target = ?"
        row = self._db.execute(query, (kind.value, target)).fetchone()
        return float(row[0]) if row else 0

    def set_fault(self, kind: Fault, target: str, amount: float) -> None:
        self._db.execute("REPLACE INTO faults VALUES (?, ?, ?)", (kind.value, target, amount))

    def consume_fault(self, kind: Fault, target: str) -> bool:
        """Tells whether a counted fault occurs this time, and if so lowers its count."""
        left = self.fault(kind, target)
        if left > 0:
            self.set_fault(kind, target, left - 1)
        return left > 0


class Store:
    def __init__(self, config: HostConfig) -> None:
        self._name, self._node, self._now = config.name, config.simulated_as, config.now
        self._path = config.state_dir / "simulated" / "state.sqlite3"
        # The links have a file of their own, so that they can be read while the store is open.
        self._links_path = self._path.with_name("nvlink.json")

    def nvlink_groups(self) -> dict[str, list[str]]:
        """Returns the uids of each linked card's group, by the card's own uid."""
        try:
            return dict(json.loads(self._links_path.read_bytes()))
        except FileNotFoundError:
            return {}

    def set_nvlink_groups(self, groups: dict[str, list[str]]) -> None:
        with self.open():
            draft = self._links_path.with_suffix(".new")
            draft.write_text(json.dumps(groups))
            draft.replace(self._links_path)

    @contextmanager
    def open(self) -> Iterator[State]:
        """Opens the store for exclusive use.

        As on a real host, changes that were made before an error are kept.
        """
        # Processes queue for the file lock. With SQLite's own locking, they would sleep and poll.
        with (
            file_lock(self._path.with_suffix(".lock")),
            closing(sqlite3.connect(self._path)) as db,
        ):
            db.execute("PRAGMA synchronous = OFF")
            if not db.execute("PRAGMA user_version").fetchone()[0]:
                db.executescript(_SCHEMA)
            try:
                yield State(db, lambda: self._now().timestamp())
            finally:
                db.commit()

    @contextmanager
    def open_if_reachable(self) -> Iterator[State]:
        """Opens the store, or raises `HostUnreachable` if a test has made this host unreachable.

        If a test has made the host hang, this first waits for the hang to end.
        """
        while True:
            with self.open() as state:
                if state.fault(Fault.UNREACHABLE, self._node):
                    raise HostUnreachable(f"{self._name} does not answer (simulated).")
                if not state.fault(Fault.HUNG, self._node):
                    yield state
                    return
            time.sleep(0.5)

    def require_reachable(self) -> None:
        with self.open_if_reachable():
            return
