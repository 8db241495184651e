"""The RQ job that runs the claimed tasks of one node, or the polls of several.

It alternates between advancing steps under the write lock, and waiting for the slow calls that they
yield, which run on a pool of threads. `bookables.services.scheduler.steps` explains that.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

from flask import current_app
from flask.ctx import AppContext

from bookables import broker
from bookables.db import stop_reading
from bookables.jobs import job_threads
from bookables.models.set_aside import Duty
from bookables.services.base import isolation
from bookables.services.base.site import get_site
from bookables.services.scheduler import dispatch
from bookables.services.scheduler.steps import runner
from bookables.services.scheduler.steps.connection import HostConnection
from bookables.services.scheduler.steps.context import SlowCall
from bookables.services.scheduler.steps.runner import TaskSequence

CALLS_AT_ONCE = 32
# This limits how long one transaction holds the write lock.
SEQUENCES_PER_TRANSACTION = 48
# For this long after its start, a job claims more of its node's tasks.
CLAIM_MORE_SECONDS = 5
# A job that is still busy goes on claiming for longer, so that the node's other tasks need not wait
# for a slow step.
CLAIM_MORE_WHILE_BUSY_SECONDS = 120
POLL_SECONDS = 0.25
# When no call has returned for this long, the job's worker goes on to other nodes' jobs.
FREE_WORKER_SECONDS = 0.05
# When a call returns, the job waits this long for others, so that their steps can share a
# transaction.
BATCH_SECONDS = 0.05
RENEW_SECONDS = dispatch.LEASE.total_seconds() / 4
LONGEST_CALL_SECONDS = 900


class CallTimedOut(Exception):
    """A call to the node has not returned. Only ending the process can stop its thread."""


def run_claim(claim: str, *, claim_more: bool = True) -> None:
    """Runs the tasks of a claim. If the claim has lapsed, it does nothing.

    A queued job names this function by its module path. If the path changes, jobs that were queued
    before an upgrade fail, and their tasks wait until the claim lapses.
    """
    if sequences := dispatch.begin_job(claim):
        try:
            with _renewer.holding(claim):
                _Job(claim, list(sequences), claim_more=claim_more).run(sequences)
        except isolation.OUTAGES:
            raise
        except Exception as error:
            # After a shared job has failed, each node gets its own, which shows the one at fault.
            if not dispatch.is_shared(claim):
                (node_id,) = sequences
                isolation.report(Duty.RUN_TASKS, node_id or isolation.WHOLE_DUTY, error)
            raise
        broker.wake_scheduler(get_site().key)
    stop_reading()


class _ClaimRenewer:
    """Renews the claims of all this process's running jobs in one transaction.

    Whichever job first finds a renewal due makes it. So the number of writes does not grow with the
    number of nodes that hang, and a job keeps its claim while it waits for the write lock.
    """

    def __init__(self) -> None:
        self._renewed_at: dict[str, float] = {}
        self._lock = threading.Lock()

    @contextmanager
    def holding(self, claim: str) -> Iterator[None]:
        with self._lock:
            self._renewed_at[claim] = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                del self._renewed_at[claim]

    def renew_if_due(self) -> None:
        with self._lock:
            now = time.monotonic()
            if now - min(self._renewed_at.values()) < RENEW_SECONDS:
                return
            self._renewed_at = dict.fromkeys(claims := list(self._renewed_at), now)
        dispatch.renew(claims)


_renewer = _ClaimRenewer()


class _Job:
    """The state of one running job."""

    def __init__(self, claim: str, node_ids: list[int | None], *, claim_more: bool) -> None:
        self._claim, self._claim_more = claim, claim_more
        self._connections = runner.connections_to(node_ids)
        self._pool = ThreadPoolExecutor(CALLS_AT_ONCE)
        # A sequence is either ready to advance, or waiting for its call to return.
        self._ready: list[TaskSequence] = []
        self._waiting: dict[Future[object], TaskSequence] = {}
        self._began = self._polled = self._answered = time.monotonic()

    def run(self, sequences: dict[int | None, list[dispatch.TaskIds]]) -> None:
        for node_id, its_own in sequences.items():
            self._add(node_id, its_own)
        try:
            while self._ready or self._waiting:
                self._advance()
                self._collect_answers()
                self._renew_and_claim_more()
        finally:
            self._close()

    def _add(self, node_id: int | None, sequences: list[dispatch.TaskIds]) -> None:
        self._ready += (TaskSequence(task_ids, self._claim, node_id) for task_ids in sequences)

    def _advance(self) -> None:
        """Advances a batch of ready sequences, and starts the calls at which they pause."""
        sequences = self._ready[:SEQUENCES_PER_TRANSACTION]
        del self._ready[:SEQUENCES_PER_TRANSACTION]
        runner.advance(sequences)
        for sequence in sequences:
            if sequence.call:
                context, connection = current_app.app_context(), self._connections[sequence.node_id]
                answer = self._pool.submit(self._make_call, context, sequence.call, connection)
                self._waiting[answer] = sequence
            elif sequence.task_ids:
                self._ready.append(sequence)

    def _make_call(self, context: AppContext, call: SlowCall, connection: HostConnection) -> object:
        with context:
            return call(connection)

    def _collect_answers(self) -> None:
        """Makes ready the sequences whose calls have returned, waiting briefly if none is."""
        if self._waiting and not self._ready and self._wait_for_an_answer():
            wait(self._waiting, BATCH_SECONDS)
        for answer in [answer for answer in self._waiting if answer.done()]:
            self._ready.append(sequence := self._waiting.pop(answer))
            sequence.answer = answer
        if self._ready or not self._waiting:
            self._answered = time.monotonic()
        elif time.monotonic() - self._answered > LONGEST_CALL_SECONDS:
            raise CallTimedOut

    def _wait_for_an_answer(self) -> bool:
        """Waits briefly for any call to return, and says whether one has."""
        if wait(self._waiting, FREE_WORKER_SECONDS, FIRST_COMPLETED).done:
            return True
        job_threads.free_worker()
        return bool(wait(self._waiting, POLL_SECONDS - FREE_WORKER_SECONDS, FIRST_COMPLETED).done)

    def _renew_and_claim_more(self) -> None:
        now, busy = time.monotonic(), bool(self._ready or self._waiting)
        if busy:
            _renewer.renew_if_due()
        limit = CLAIM_MORE_WHILE_BUSY_SECONDS if busy else CLAIM_MORE_SECONDS
        may_claim = now - self._began < limit and not job_threads.is_exiting()
        if self._claim_more and may_claim and (not busy or now - self._polled >= POLL_SECONDS):
            for node_id in self._connections:
                self._add(node_id, dispatch.claim_more(self._claim, node_id))
            self._polled = now
        stop_reading()

    def _close(self) -> None:
        """Waits for the running calls, and closes the connections.

        Calls that have not begun are cancelled, because the claim on their tasks may lapse.
        """
        self._pool.shutdown(wait=False, cancel_futures=True)
        under_way = [answer for answer in self._waiting if not answer.cancelled()]
        if wait(under_way, self._answered + LONGEST_CALL_SECONDS - time.monotonic()).not_done:
            raise CallTimedOut
        self._pool.shutdown()
        with ExitStack() as closing_all:
            for connection in self._connections.values():
                closing_all.callback(connection.close)
