"""The fault run's campus, with every seat booked in every round, and what must hold in it."""

from collections import Counter
from datetime import timedelta

from sqlalchemy import func, select

from bookables.core.spans import Span
from bookables.db import db
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.devices import GpuDevice
from bookables.models.hardware import Card
from bookables.models.notices_and_events import Notice
from bookables.models.tasks import Task
from bookables.services.bookings import new_booking
from bookables.services.desktops import desktops
from bookables.services.people import users
from hypervisor.errors import HostError
from tests.support import seat_checker
from tests.support.sites import at, campus

SIMULATED_NODES, REAL_NODE = ("node-1", "node-2"), "real"
SEATS = {"A40-6Q": 8, "A40-24Q": 2}
SIMULATED_PROFILE, REAL_PROFILE = SEATS
# The disturbances use these, and the people x1 to x3, whose desktops have their owners' names.
IDLE_NODES = tuple(f"idle-{n}" for n in range(1, 7))
SPARE_PROFILE, BYSTANDERS = "A40-48Q", ("x1", "x2", "x3")
_ROUND_DESKTOPS = select(Desktop.id).where(Desktop.name.not_in(BYSTANDERS))
_IN_ROUNDS = Booking.desktop_id.in_(_ROUND_DESKTOPS)
GRACE = timedelta(seconds=15)
HOUR = timedelta(hours=1)


def span_of(number):
    return Span(at("10:00") + number * HOUR, at("11:00") + number * HOUR)


class World:
    """Two sets of people take turns, so that each seat changes hands on the hour."""

    def __init__(self, site, libvirt_uri, cards_per_node, guests):
        self.site = site
        seats = len(SIMULATED_NODES) * cards_per_node * SEATS[SIMULATED_PROFILE]
        self.per_round = seats + guests
        document = campus(
            profile=SIMULATED_PROFILE,
            cards=cards_per_node,
            people=2 * self.per_round,
            grace_seconds=GRACE.seconds,
        )
        real = campus(profile=REAL_PROFILE, uri=libvirt_uri)["nodes"][0] | {"name": REAL_NODE}
        document["nodes"] = [*(document["nodes"][0] | {"name": n} for n in SIMULATED_NODES), real]
        for number, desktop in enumerate(document["desktops"]):
            is_real = number % self.per_round < guests
            desktop |= {"node": REAL_NODE, "profile": REAL_PROFILE} if is_real else {}
            desktop.setdefault("node", SIMULATED_NODES[0])
        document["nodes"] += [
            campus(profile=SPARE_PROFILE)["nodes"][0] | {"name": "spare"},
            *({"name": name, "uri": "simulated"} for name in IDLE_NODES),
        ]
        document["users"] += [{"username": name} for name in BYSTANDERS]
        document["desktops"] += [
            {"name": name, "owner": name, "profile": SPARE_PROFILE, "node": "spare"}
            for name in BYSTANDERS
        ]
        site.apply(document)

    def book(self, number):
        first = number % 2 * self.per_round + 1
        with self.site.app.app_context():
            for n in range(first, first + self.per_round):
                desktop_id = desktops.find_named(f"d{n}").id
                booking = new_booking.book(users.get_user(f"u{n}"), desktop_id, span_of(number))
                assert booking.state == "confirmed"

    def is_built(self):
        return not self._read(select(Desktop.id).filter_by(power="unmade"))

    def states(self):
        return Counter(self.site.rows(select(Booking.state).where(_IN_ROUNDS)))

    def warnings(self, number):
        """Counts a round's bookings by how often each was warned."""
        query = (
            select(func.count()).select_from(Notice).join(Booking, Notice.booking_id == Booking.id)
        )
        query = query.where(Notice.kind == "ending", Booking.starts_at == span_of(number).start)
        return Counter(self.site.rows(query.group_by(Booking.id)))

    def has_converged(self, number, *, with_real=True):
        """Whether earlier rounds are over, and the hosts run this one's desktops and no more."""
        start = span_of(number).start
        due = select(Booking.id, Booking.starts_at, Booking.state, Desktop.uuid).join(Desktop)
        due = due.where(_IN_ROUNDS, Booking.starts_at <= start, Booking.state != "finished")
        if not with_real:
            due = due.where(~Booking.resource.has(profile=REAL_PROFILE))
        rows = self._read(due)
        if any((row.starts_at, row.state) != (start, "active") for row in rows):
            return False
        uuid_of = {row.id: row.uuid for row in rows}
        live = select(GpuDevice.booking_id, GpuDevice.uuid).where(GpuDevice.state != "removed")
        live = live.where(GpuDevice.profile.in_(SEATS))
        if not with_real:
            live = live.filter_by(profile=SIMULATED_PROFILE)
        recorded = [(uuid_of.get(booking_id), device) for booking_id, device in self._read(live)]
        wanted = {domain: ("running", (device,)) for domain, device in recorded}
        if not len(recorded) == len(rows) == len(wanted):
            return False
        try:
            domains, devices = self._on_hosts(SIMULATED_NODES + (REAL_NODE,) * with_real)
        except HostError:
            return False
        return (domains, devices) == (wanted, {device for _, device in recorded})

    def check_cards(self):
        """Checks that no card has more devices than seats, which must be true at every moment."""
        made = select(GpuDevice.card_id, GpuDevice.profile)
        made = made.where(GpuDevice.state.in_(("ready", "attached")), GpuDevice.profile.in_(SEATS))
        self._check([seat_checker.Use(p, 0, 1, ((card, None),)) for card, p in self._read(made)])

    def check_plan(self):
        query = select(Booking.starts_at, Booking.ends_at, Seat.card_id, Seat.slot).join(Seat)
        rows, gpus = self._read(query.where(_IN_ROUNDS)), self._gpus()
        assert len(rows) == self.states().total()
        self._check(
            [
                seat_checker.Use(
                    *gpus[card].profiles, a.timestamp(), b.timestamp(), ((card, slot),)
                )
                for a, b, card, slot in rows
            ]
        )

    def waiting_for(self):
        """The steps of bookings that are due and not done, for a report."""
        due = (Task.state == "pending") & (Task.due_at <= self.site.now) & (Task.booking_id > 0)
        due &= Task.desktop_id.in_(_ROUND_DESKTOPS)
        rows = self._read(select(Task.kind, Task.claim, Task.error, Task.note).where(due))
        return Counter(
            f"{kind} ({'claimed' if claim else error or note or 'due'})"
            for kind, claim, error, note in rows
        )

    def _on_hosts(self, nodes):
        """Returns the domains that are running or have a device, and all the nodes' devices."""
        domains, devices = {}, set()
        ignored = self.site.rows(select(Desktop.uuid).where(Desktop.name.in_(BYSTANDERS)))
        for node in nodes:
            with self.site.host(node) as host:
                report = host.inventory()
            devices |= {device.id for card in report.cards for device in card.devices}
            used = (d for d in report.domains if d.device_ids or d.state != "stopped")
            domains |= {
                d.uuid: (d.state, tuple(d.device_ids)) for d in used if d.uuid not in ignored
            }
        return domains, devices

    def _gpus(self):
        cards = self._read(select(Card.id, Card.node_id, Card.node.has(name=REAL_NODE)))
        profile = {True: REAL_PROFILE, False: SIMULATED_PROFILE}
        return {
            card: seat_checker.Gpu(node, {profile[real]: (SEATS[profile[real]], "vgpu", 1, ())})
            for card, node, real in cards
        }

    def _check(self, uses):
        assert list(seat_checker.faults(self._gpus(), uses)) == []

    def _read(self, query):
        with self.site.app.app_context():
            return db.session.execute(query).all()
