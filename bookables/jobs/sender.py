"""The child process of each worker that sends mail and calls webhooks.

Deliveries are not RQ jobs. A server that is down would hold a job until its timeout, and the start
of a desktop would have to wait behind it.
"""

import logging
import threading
import time

from flask import current_app
from flask.ctx import AppContext

from bookables.services.base import outbox
from bookables.services.notifications import deliveries

log = logging.getLogger(__name__)

POLL_SECONDS = 2.0
REMINDER_SECONDS = 15
CLEANUP_SECONDS = 3600


def run_sender() -> None:
    """Sends each due batch of deliveries on a thread of its own, until the process is ended."""
    intervals = {outbox.queue_reminders: REMINDER_SECONDS, deliveries.delete_old: CLEANUP_SECONDS}
    due = dict.fromkeys(intervals, 0.0)
    last_error = ""
    while True:
        try:
            with current_app.app_context():
                for action, seconds in intervals.items():
                    if time.monotonic() >= due[action]:
                        due[action] = time.monotonic() + seconds
                        action()
                for batch in deliveries.claim_due():
                    arguments = current_app.app_context(), batch
                    threading.Thread(target=_send, args=arguments, daemon=True).start()
            last_error = ""
        except Exception as error:
            if str(error) != last_error:
                log.warning("Cannot look for mail to send: %s", last_error := str(error))
        time.sleep(POLL_SECONDS)


def _send(context: AppContext, batch: deliveries.Batch) -> None:
    with context:
        deliveries.send(batch)
