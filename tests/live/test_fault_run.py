"""While bookings start and end, the real processes are killed and the hosts misbehave.

The default is short. For the long run: FAULT_ROUNDS=50 ./test tests/live/test_fault_run.py -s
"""

import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing
from datetime import timedelta
from random import Random

import pytest
from sqlalchemy import select

from bookables.core.spans import Span
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.services import bookings, desktops, people
from tests.support.live import BOOKABLES, LiveSite
from tests.support.sites import at, campus, eventually

ROUNDS = int(os.environ.get("FAULT_ROUNDS", 2))
# Every seat is booked in every round, by two sets of people in turn.
SEATS = 20
HOUR = timedelta(hours=1)
PARTS = {"scheduler 1": "scheduler", "scheduler 2": "scheduler"}
PARTS |= {"worker 1": "worker", "worker 2": "worker"}


class Faults:
    def __init__(self, site, postgres):
        self.site, self.postgres, self.struck = site, postgres, 0
        self.random, self.deck = Random(int(os.environ.get("FAULT_SEED", 1))), []
        for name in PARTS:
            self.start(name)

    def start(self, name):
        self.site.processes[name] = subprocess.Popen(
            [*BOOKABLES, PARTS[name]], env=self.site.environment, process_group=0
        )

    def strike(self):
        if not self.deck:
            self.deck = [self.kill_worker, self.kill_worker, self.kill_scheduler, self.empty_redis]
            self.deck += [self.restart_redis, self.postgres.restart, self.cut_off_host, self.reboot]
            self.random.shuffle(self.deck)
        # So that it lands at any step of the work.
        time.sleep(self.random.uniform(0.1, 1.2))
        self.deck.pop()()
        self.struck += 1

    def kill(self, name):
        os.killpg(self.site.processes[name].pid, signal.SIGKILL)
        self.site.processes[name].wait()
        self.start(name)

    def kill_worker(self):
        self.kill(f"worker {self.random.choice((1, 2))}")

    def kill_scheduler(self):
        self.kill(f"scheduler {self.random.choice((1, 2))}")

    def empty_redis(self):
        self.site.redis.flushall()

    def restart_redis(self):
        self.site.processes["redis"].kill()
        self.site.processes["redis"].wait()
        self.site.start_redis()

    def cut_off_host(self):
        self.site.controls().set_unreachable(True)
        time.sleep(1)
        self.site.controls().set_unreachable(False)

    def reboot(self):
        self.site.controls().reboot()


def book_round(site, number, span):
    with site.app.app_context():
        for n in range(number % 2 * SEATS + 1, (number % 2 + 1) * SEATS + 1):
            bookings.book(people.get_user(f"u{n}"), desktops.find_named(f"d{n}").id, span)


@pytest.mark.long
def test_no_booking_is_lost_no_seat_is_given_twice_and_no_device_leaks(tmp_path, postgres):
    with closing(LiveSite(tmp_path, postgres.new_database())) as site:
        site.apply(campus(profile="A40-12Q", cards=SEATS // 4, people=2 * SEATS))
        site.start_redis()
        faults, waits = Faults(site, postgres), []

        def on_the_host():
            with site.host() as host:
                inventory = host.inventory()
            running = {d.uuid: d.device_ids for d in inventory.domains if d.state == "running"}
            held = [device for ids in running.values() for device in ids]
            assert len(held) == len(set(held))
            return running, {device.id for card in inventory.cards for device in card.devices}

        def settled():
            active = select(Desktop.uuid).join(Booking).where(Booking.state == "active")
            open_now = (
                select(Booking.id).filter_by(state="confirmed").where(Booking.starts_at < site.now)
            )
            wanted, (running, devices) = set(site.rows(active)), on_the_host()
            held = {device for ids in running.values() for device in ids}
            return not site.rows(open_now) and (wanted, devices) == (set(running), held) and wanted

        def strike_at(moment, converged):
            site.set_clock(moment)
            faults.strike()
            faults.strike()
            began = time.monotonic()
            eventually(converged, 180)
            waits.append(time.monotonic() - began)

        def all_finished():
            unfinished = select(Booking.id).where(Booking.state != "finished")
            return not site.rows(unfinished) and on_the_host() == ({}, set())

        for number in range(ROUNDS):
            span = Span(at("10:00") + number * HOUR, at("11:00") + number * HOUR)
            book_round(site, number, span)
            strike_at(span.start, lambda: len(settled() or ()) == SEATS)
            strike_at(span.end - timedelta(minutes=2), all_finished)

        assert Counter(site.rows(select(Booking.state))) == {"finished": ROUNDS * SEATS}
        print(f"{ROUNDS * SEATS} bookings, {faults.struck} faults, longest wait {max(waits):.1f} s")
