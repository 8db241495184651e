"""While bookings start and end, the real processes are killed and the nodes misbehave.

Meanwhile a row is bad, six nodes hang, the clock goes back, or one person floods the site.

For the long run: FAULT_ROUNDS=11 FAULT_SEED=1 ./test tests/system/test_fault_run.py -s
"""

import os
import time
from collections import Counter
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import cycle, islice, product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pytest

from hypervisor import local_libvirt, tiny_guest
from tests.support.daemons import SecondDaemon
from tests.support.faults import disturbances
from tests.support.faults.disk_work import DiskWork
from tests.support.faults.strikes import Strikes
from tests.support.faults.traps import DISK_CALLS, HOST_CALLS, SIDES, STEPS, VOLUME_CALLS, Trap
from tests.support.faults.world import GRACE, World, span_of
from tests.support.live import LiveSite

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("FAULT_ROUNDS", 0))
SEED = int(os.environ.get("FAULT_SEED", 1))
# It takes this many rounds to inject every fault at every point.
FULL_ROUNDS = 11
TIMEOUT_SECONDS = 600
KILLS = ("kill_worker", "kill_job", "kill_schedulers")
# This is how often each fault is injected at each point. A restart of the database is rare, because
# like a kill it delays the run by a whole lease.
MISHAPS = {"empty_redis": 3, "restart_redis": 3, "reboot_host": 2, "cut_off_host": 2}
MISHAPS |= {"restart_postgresql": 1}
SHORT_HAND = [
    Trap("kill_worker", "after", "prepare"),
    Trap("empty_redis", "before", "attach"),
    Trap("hang_libvirtd", "before", "attach", on_libvirt=True),
    Trap("kill_schedulers", "after", "start"),
    Trap("reboot_host", "before", "warn"),
    Trap("restart_redis", "after", "warn"),
    Trap("restart_postgresql", "after", "detach"),
    Trap("restart_libvirtd", "before", "release", on_libvirt=True),
]


def deal(dice):
    """Shuffles every fault before and after every step, and returns a list for each round."""
    faults = [*KILLS, *Counter(MISHAPS).elements()]
    deck = [Trap(*each) for each in product(faults, SIDES, STEPS)]
    on_libvirt = product(("restart_libvirtd", "hang_libvirtd"), SIDES, HOST_CALLS)
    deck += [Trap(*each, on_libvirt=True) for each in on_libvirt]
    dice.shuffle(deck)
    return list(islice(cycle(deck[n::FULL_ROUNDS] for n in range(FULL_ROUNDS)), ROUNDS))


class Run:
    def __init__(self, world, strikes):
        self.world, self.strikes, self.waits = world, strikes, []

    def until(self, name, converged):
        """Injects faults until `converged` holds. A hung libvirtd resumes only after the others."""
        strikes, spent = self.strikes, Counter()
        struck = len(strikes.landed)
        began = looked = calm_since = strikes.calm_since = time.monotonic()
        while True:
            if strikes.attend() and time.monotonic() - looked > 0.5:
                self.world.check_cards()
                if strikes.hung_since and converged(with_real=False):
                    strikes.end_hang()
                waiting = self.world.waiting_for()
                if not (strikes.hung_since or waiting) and converged():
                    break
                if calm_since != strikes.calm_since:
                    calm_since, spent = strikes.calm_since, Counter()
                assert time.monotonic() - began < TIMEOUT_SECONDS, (name, waiting, strikes.landed)
                for what in waiting or ["an inspection"]:
                    spent[what] += time.monotonic() - max(looked, calm_since)
                looked = time.monotonic()
            time.sleep(0.03)
        self.waits.append(wait := time.monotonic() - strikes.calm_since)
        faults = strikes.landed[struck:]
        print(f"{name}: {len(faults)} faults in {time.monotonic() - began:.0f} s.", end=" ")
        print(f"Converged {wait:.1f} s after {faults[-1] if faults else 'it began'}.")
        for what, seconds in spent.most_common(4) if wait > 15 else ():
            print(f"    {seconds:.0f} s for {what}")

    def change_over(self, number):
        """Ends the previous round, and starts this one."""
        world, start = self.world, span_of(number).start
        world.site.set_clock(start - GRACE)
        time.sleep(1)
        world.site.set_clock(start)
        self.until(f"Hour {number}", lambda **which: world.has_converged(number, **which))

    def warn(self, number):
        world = self.world

        def warned(**which):
            everyone = world.warnings(number).total() == world.per_round
            return everyone and world.has_converged(number, **which)

        world.site.set_clock(span_of(number).end - timedelta(minutes=15))
        self.until(f"Warning {number}", warned)
        assert world.warnings(number) == {1: world.per_round}

    def set_clock_back(self):
        """The clock goes back an hour. A session can still be ended, and every node is read."""
        is_over = disturbances.set_clock_back(self.world.site)
        self.until("The clock went back", lambda **_: is_over())


@pytest.fixture
def run(request, tmp_path):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    local_libvirt.ensure_daemon()
    tiny_guest.ensure_built()
    with ExitStack() as stack:
        # QEMU's account cannot enter pytest's own folders.
        folder = Path(stack.enter_context(TemporaryDirectory("", "bookables-test-", "/var/tmp")))
        folder.chmod(0o755)
        log = stack.enter_context((tmp_path / "processes.log").open("a"))
        print(f"\nThe processes log to {log.name}")
        daemon = stack.enter_context(closing(SecondDaemon(folder / "libvirt", log)))
        site = stack.enter_context(closing(LiveSite(folder, postgres and postgres.new_database())))
        world = World(site, daemon.uri, *((6, 2) if ROUNDS else (1, 1)))
        strikes = Strikes(site, postgres, daemon, Random(SEED), 2 if ROUNDS else 1, log)
        yield Run(world, stack.enter_context(closing(strikes)))


@pytest.mark.parametrize(
    "run", ["postgresql", pytest.param("sqlite", marks=pytest.mark.long)], indirect=True
)
def test_no_booking_is_lost_no_seat_is_given_twice_and_no_device_leaks(run):
    world, landed = run.world, run.strikes.landed
    hands = deal(Random(SEED)) or [SHORT_HAND]
    if run.strikes.postgres is None:
        hands = [[trap for trap in hand if trap.fault != "restart_postgresql"] for hand in hands]
    for number in range(len(hands)):
        world.book(number)
    run.until("Making the desktops", lambda: world.is_built())
    run.waits.clear()

    for number, hand in enumerate(hands):
        for trap in hand:
            run.strikes.traps.arm(trap)
        with ExitStack() as stack:
            for disturb in (disturbances.bad_row, disturbances.hung_nodes) if number == 0 else ():
                stack.enter_context(disturb(world.site))
            run.change_over(number)
            run.warn(number)
        if number == 0:
            run.set_clock_back()
    run.change_over(len(hands))

    booked = len(hands) * world.per_round
    print(f"{booked} bookings, {len(landed)} faults, longest convergence {max(run.waits):.1f} s")
    print(dict(Counter(trap.fault for trap in landed)), "Ended by themselves:", run.strikes.exits)
    for fault in KILLS:
        print(fault, dict(Counter(trap.step for trap in landed if trap.fault == fault)))
    assert world.states() == {"finished": booked}
    world.check_plan()
    if ROUNDS >= FULL_ROUNDS:
        assert booked >= 1000 and len(landed) >= 200
        assert {(trap.fault, trap.step) for trap in landed} >= set(product(KILLS, STEPS))
    elif not ROUNDS:
        assert set(landed) == set(hands[0])


@pytest.mark.long
@pytest.mark.parametrize("run", ["postgresql", "sqlite"], indirect=True)
def test_a_round_starts_and_ends_during_one_persons_flood_and_a_large_dry_run(run):
    world, site = run.world, run.world.site
    site.start_web()
    world.book(0)
    run.until("Making the desktops", lambda: world.is_built())

    with disturbances.flood(site), disturbances.large_dry_run(site):
        run.change_over(0)
        assert site.api("u1", "GET", "/bookings")[0] == 200
    run.warn(0)
    run.change_over(1)

    assert world.states() == {"finished": world.per_round}
    world.check_plan()


@pytest.mark.long
@pytest.mark.parametrize("run", ["postgresql"], indirect=True)
def test_a_resize_a_restore_a_move_and_a_purge_survive_a_crash_at_each_step(run):
    world = run.world
    world.book(0)
    run.until("Making the desktops", lambda: world.is_built())
    work = DiskWork(world.site)
    points = product([*DISK_CALLS, *VOLUME_CALLS], SIDES)
    faults = cycle(("kill_job", "kill_worker", "cut_off_host"))
    hand = [Trap(fault, side, step) for (step, side), fault in zip(points, faults, strict=False)]
    for trap in hand:
        run.strikes.traps.arm(trap)

    work.begin()
    run.change_over(0)
    # The last file is already gone when the fault that follows its erasing is injected.
    run.until("The disks", lambda: work.is_done() and set(run.strikes.landed) == set(hand))

    work.check()
    assert world.has_converged(0)
