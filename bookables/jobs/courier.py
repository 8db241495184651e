"""Each worker's second process, which sends mail and calls webhooks.

As RQ jobs, those would hold a worker for as long as a dead server takes to time out, and a
desktop's start would wait behind them.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
from multiprocessing.process import BaseProcess

from flask import Flask, current_app

from bookables.services import deliveries, outbox

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
REMINDING_SECONDS = 15
TIDYING_SECONDS = 3600


class Courier:
    def __init__(self) -> None:
        self._process: BaseProcess | None = None

    def keep_running(self) -> None:
        """Starts it, or replaces one that died. That forks, so hold no database connection."""
        if self._process is None or not self._process.is_alive():
            app: Flask = current_app._get_current_object()  # type: ignore[attr-defined]
            forking = multiprocessing.get_context("fork")
            self._process = forking.Process(target=_run, args=(app, os.getpid()), daemon=True)
            self._process.start()

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()


def _run(app: Flask, parent: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    chores = {outbox.queue_reminders: REMINDING_SECONDS, deliveries.forget_old: TIDYING_SECONDS}
    due = dict.fromkeys(chores, 0.0)
    trouble = ""
    while os.getppid() == parent:
        try:
            with app.app_context():
                for chore, seconds in chores.items():
                    if time.monotonic() >= due[chore]:
                        due[chore] = time.monotonic() + seconds
                        chore()
                for batch in deliveries.claim_due():
                    threading.Thread(target=_send, args=(app, batch), daemon=True).start()
            trouble = ""
        except Exception as error:
            if str(error) != trouble:
                log.warning("Cannot look for mail to send: %s", trouble := str(error))
        time.sleep(POLL_SECONDS)


def _send(app: Flask, batch: deliveries.Batch) -> None:
    with app.app_context():
        deliveries.send(batch)
