"""The one RQ job: run the tasks of a claim on one node."""

import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from flask import current_app
from flask.ctx import AppContext

from bookables import broker
from bookables.db import stop_reading
from bookables.services.base.site import get_site
from bookables.services.scheduler import dispatch
from bookables.services.scheduler.steps import runner
from bookables.services.scheduler.steps.context import Call
from bookables.services.scheduler.steps.runner import Lane

CALLS_AT_ONCE = 32
# Bounds how long one transaction keeps the write lock.
LANES_A_TRANSACTION = 48
# For this long a job takes on further steps of its node. Then other nodes get the worker.
TAKING_SECONDS = 5
# While a slow step holds the worker anyway, the node's other steps need not wait for it.
STUCK_TAKING_SECONDS = 120
LOOK_SECONDS = 0.25
# An answer waits this long for others, with which it can share a transaction.
GATHERING_SECONDS = 0.05
RENEW_SECONDS = dispatch.LEASE.total_seconds() / 4
LONGEST_CALL_SECONDS = 900


class Stuck(Exception):
    """A call has not come back. Only the end of its process ends it."""


def run_claim(claim: str) -> None:
    node_id, lanes = dispatch.begin(claim)
    if lanes:
        _Job(claim, node_id).run(lanes)
        broker.wake_scheduler(get_site().key)
    stop_reading()


class _Job:
    def __init__(self, claim: str, node_id: int | None) -> None:
        self._claim, self._node_id = claim, node_id
        self._link = runner.link_to(node_id)
        self._pool = ThreadPoolExecutor(CALLS_AT_ONCE)
        self._ready: list[Lane] = []
        self._waiting: dict[Future[object], Lane] = {}
        self._began = self._renewed = self._looked = self._answered = time.monotonic()

    def run(self, lanes: list[dispatch.Lane]) -> None:
        self._take_on(lanes)
        try:
            while self._ready or self._waiting:
                self._advance()
                self._gather()
                self._keep_claiming()
        finally:
            self._close()

    def _take_on(self, lanes: list[dispatch.Lane]) -> None:
        self._ready += (Lane(task_ids, self._claim, self._node_id) for task_ids in lanes)

    def _advance(self) -> None:
        lanes, self._ready = self._ready[:LANES_A_TRANSACTION], self._ready[LANES_A_TRANSACTION:]
        runner.advance(lanes)
        for lane in lanes:
            if lane.call:
                answer = self._pool.submit(self._make, current_app.app_context(), lane.call)
                self._waiting[answer] = lane
            elif lane.task_ids:
                self._ready.append(lane)

    def _make(self, context: AppContext, call: Call) -> object:
        with context:
            return call(self._link)

    def _gather(self) -> None:
        if not self._ready and wait(self._waiting, LOOK_SECONDS, FIRST_COMPLETED).done:
            wait(self._waiting, GATHERING_SECONDS)
        for answer in [answer for answer in self._waiting if answer.done()]:
            self._ready.append(lane := self._waiting.pop(answer))
            lane.answer = answer
        if self._ready or not self._waiting:
            self._answered = time.monotonic()
        elif time.monotonic() - self._answered > LONGEST_CALL_SECONDS:
            raise Stuck

    def _keep_claiming(self) -> None:
        now, busy = time.monotonic(), bool(self._ready or self._waiting)
        if busy and now - self._renewed >= RENEW_SECONDS:
            dispatch.renew(self._claim)
            self._renewed = now
        taking = now - self._began < (STUCK_TAKING_SECONDS if busy else TAKING_SECONDS)
        if taking and (not busy or now - self._looked >= LOOK_SECONDS):
            self._take_on(dispatch.claim_more(self._claim, self._node_id))
            self._looked = now
        stop_reading()

    def _close(self) -> None:
        """Calls that have not begun are dropped, since the claim on them may lapse."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        under_way = [answer for answer in self._waiting if not answer.cancelled()]
        if wait(under_way, self._answered + LONGEST_CALL_SECONDS - time.monotonic()).not_done:
            raise Stuck
        self._pool.shutdown()
        self._link.close()
