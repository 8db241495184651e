"""The scheduler loop, which turns due tasks into RQ jobs. Any number of schedulers may run."""

import logging
import signal
import threading
import time
from datetime import datetime

from rq import Queue

from bookables import broker, clock
from bookables.db import db, stop_reading
from bookables.jobs import duties
from bookables.jobs.fleets import FleetPoller
from bookables.jobs.job import run_claim
from bookables.jobs.stopping import stop_on
from bookables.memory import MemoryTrimmer
from bookables.models.set_aside import Duty
from bookables.models.tasks import Part
from bookables.services.base import isolation
from bookables.services.base.server_clocks import ClockReporter
from bookables.services.base.site import get_site
from bookables.services.bookings import check_ins, floating, waiting_list
from bookables.services.classes import readiness
from bookables.services.desktops import cpu_sessions
from bookables.services.monitoring import site_health
from bookables.services.scheduler import dispatch, retention
from bookables.services.scheduler.clock_changes import ClockWatcher
from bookables.services.storage import purging

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
REDIS_TICK_SECONDS = 0.3
WAITING_LIST_SECONDS = 15
ADVANCE_SECONDS = 300
# After moving floating bookings earlier, the scheduler rests this many times as long as that took.
ADVANCE_REST = 10
# While nothing is logged, it rests this many times as long, but at least `ADVANCE_SECONDS`.
ADVANCE_IDLE_REST = 2000


def job_queue(site_key: str, timeout: float | None) -> Queue:
    """The site's RQ queue. `timeout` is the longest wait for an answer from Redis, in seconds."""
    return Queue(broker.queue_name(site_key), broker.connect(timeout), serializer="json")


def run_scheduler() -> None:
    """Runs until SIGTERM or SIGINT, and keeps trying whatever fails.

    This thread only hands out tasks and writes heartbeats, so that no other duty delays a start.
    """
    stopping = stop_on(signal.SIGTERM, signal.SIGINT)
    site_key = get_site().key
    queue = job_queue(site_key, timeout=5)
    # The watcher reads the last heartbeat before it is overwritten. The duties then find in the new
    # one how long the scheduler was down.
    clock_watcher, pulse = ClockWatcher(), site_health.HeartbeatWriter()
    pulse.renew_if_due(Part.SCHEDULER)
    poller = FleetPoller(queue)
    for duty, work, seconds in (
        (Duty.FOLLOW_CLOCK, clock_watcher.check, 1),
        (Duty.MARK_MISSED, dispatch.mark_missed, 5),
        (Duty.SERVE_WAITING_LIST, _WaitingListWatcher().serve_if_due, 2),
        (Duty.FIX_FLOATING, floating.fix_times, 5),
        (Duty.ADVANCE_FLOATING, _AdvanceWatcher().advance_if_due, 5),
        (Duty.RELEASE_NO_SHOWS, check_ins.release_no_shows, 5),
        (Duty.WATCH_CPU_SESSIONS, cpu_sessions.watch, 5),
        (Duty.ERASE_DELETED, purging.purge_expired, 60),
        (Duty.CHECK_CLASSES, readiness.run_due_checks, 5),
        (Duty.COUNT_CARDS, poller.count_cards_if_due, 5),
        (Duty.POLL_CLUSTERS, poller.queue_due_poll, 5),
        (Duty.DELETE_OLD_ROWS, retention.delete_old_rows, 300),
    ):
        duties.repeat(duty, work, seconds, stopping)
    last_error, own_clock, memory = "", ClockReporter(site_key), MemoryTrimmer()
    while not stopping.is_set():
        try:
            next_due = _dispatch(queue, pulse)
            own_clock.report_if_due()
            memory.trim_if_due()
            _sleep(next_due, site_key, stopping)
            last_error = ""
        except Exception as error:
            if str(error) != last_error:
                unexpected = not isinstance(error, isolation.OUTAGES)
                log.warning("Cannot schedule just now: %s", error, exc_info=unexpected)
                last_error = str(error)
            db.session.remove()
            stopping.wait(POLL_SECONDS)


class _WaitingListWatcher:
    """Serves the waiting list after each logged event, and regularly for changes that log none."""

    def __init__(self) -> None:
        self._seen_event_id: int | None = None
        self._served_at = time.monotonic()

    def serve_if_due(self) -> None:
        latest, now = waiting_list.latest_event_id(), time.monotonic()
        if latest != self._seen_event_id or now - self._served_at >= WAITING_LIST_SECONDS:
            waiting_list.serve_waiting_list()
            self._seen_event_id, self._served_at = latest, now


class _AdvanceWatcher:
    """Moves floating bookings earlier after a logged event, and now and then without one."""

    def __init__(self) -> None:
        self._seen_event_id: int | None = None
        self._rested_at = self._due_at = time.monotonic()

    def advance_if_due(self) -> None:
        if (began := time.monotonic()) < self._rested_at:
            return
        latest = waiting_list.latest_event_id()
        if latest != self._seen_event_id or began >= self._due_at:
            floating.advance()
            now = time.monotonic()
            self._seen_event_id = latest
            self._due_at = now + max(ADVANCE_SECONDS, ADVANCE_IDLE_REST * (now - began))
            self._rested_at = now + ADVANCE_REST * (now - began)


def _dispatch(queue: Queue, pulse: site_health.HeartbeatWriter) -> datetime | None:
    """Queues the due tasks, and renews the heartbeats of the parts that this shows to work.

    Returns when the next task is due.
    """
    working = [Part.SCHEDULER]
    try:
        # This raises while Redis is down. Nothing is claimed then, since the tasks would have to
        # wait for their claims to lapse.
        earlier_jobs_were_taken = queue.is_empty()
        working.append(Part.REDIS)
        next_due = dispatch.first_due()
        if next_due and next_due <= (now := clock.now()):
            _enqueue_due_tasks(queue)
            next_due = dispatch.first_due(after=now)
        if earlier_jobs_were_taken:
            working.append(Part.DISPATCH)
        return next_due
    finally:
        stop_reading()
        pulse.renew_if_due(*working)


def _enqueue_due_tasks(queue: Queue) -> None:
    if not dispatch.has_work():
        return
    for claim in dispatch.claim_due():
        queue.enqueue(
            run_claim,
            claim,
            # RQ's timeout is off, because its signal could interrupt a transaction. The job limits
            # its own calls.
            job_timeout=-1,
            ttl=int(dispatch.LEASE.total_seconds()),
            result_ttl=0,
            failure_ttl=3600,
        )


def _sleep(due: datetime | None, site_key: str, stopping: threading.Event) -> None:
    """Sleeps until the next task is due or the scheduler is woken, for a second at most."""
    seconds = POLL_SECONDS if due is None else (due - clock.now()).total_seconds()
    if seconds < REDIS_TICK_SECONDS + 0.05:
        # Redis times a wait out only on its own clock tick, which is too coarse for a short wait.
        stopping.wait(seconds)
    else:
        broker.wait_for_wake(site_key, min(POLL_SECONDS, seconds - REDIS_TICK_SECONDS))
