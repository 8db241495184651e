"""The child process of each worker that sends mail and calls webhooks.

Deliveries are not RQ jobs. A server that is down would hold a job until its timeout, and the start
of a desktop would have to wait behind it.
"""

import threading

from flask import current_app
from flask.ctx import AppContext

from bookables.jobs import duties
from bookables.models.set_aside import Duty
from bookables.services.notifications import deliveries, reminders

POLL_SECONDS = 2.0
REMINDER_SECONDS = 15
CLEANUP_SECONDS = 3600


def run_sender() -> None:
    """Sends each due batch of deliveries on a thread of its own, until the process is ended."""
    never = threading.Event()
    duties.repeat(Duty.QUEUE_REMINDERS, reminders.queue_reminders, REMINDER_SECONDS, never)
    duties.repeat(Duty.DELETE_OLD_DELIVERIES, deliveries.delete_old, CLEANUP_SECONDS, never)
    duties.repeat(Duty.SEND_DELIVERIES, _start_due_batches, POLL_SECONDS, never)
    never.wait()


def _start_due_batches() -> None:
    for batch in deliveries.claim_due():
        arguments = current_app.app_context(), batch
        threading.Thread(target=_send, args=arguments, daemon=True).start()


def _send(context: AppContext, batch: deliveries.Batch) -> None:
    with context:
        deliveries.send(batch)
