"""Each worker's other child, which sends mail and calls webhooks.

As RQ jobs, those would hold a worker for as long as a dead server takes to time out, and a
desktop's start would wait behind them.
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
REMINDING_SECONDS = 15
TIDYING_SECONDS = 3600


def run_courier() -> None:
    chores = {outbox.queue_reminders: REMINDING_SECONDS, deliveries.forget_old: TIDYING_SECONDS}
    due = dict.fromkeys(chores, 0.0)
    trouble = ""
    while True:
        try:
            with current_app.app_context():
                for chore, seconds in chores.items():
                    if time.monotonic() >= due[chore]:
                        due[chore] = time.monotonic() + seconds
                        chore()
                for batch in deliveries.claim_due():
                    arguments = current_app.app_context(), batch
                    threading.Thread(target=_send, args=arguments, daemon=True).start()
            trouble = ""
        except Exception as error:
            if str(error) != trouble:
                log.warning("Cannot look for mail to send: %s", trouble := str(error))
        time.sleep(POLL_SECONDS)


def _send(context: AppContext, batch: deliveries.Batch) -> None:
    with context:
        deliveries.send(batch)
