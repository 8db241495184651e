"""Runs each periodic duty on a thread of its own, so that a slow or failing one delays no other."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing

from flask import current_app
from flask.ctx import AppContext

from bookables.db import db
from bookables.models.set_aside import Duty
from bookables.services.base import isolation

log = logging.getLogger(__name__)

# A duty that has failed as a whole waits at least this long before it runs again.
RETRY_SECONDS = 10


def repeat(
    duty: Duty, work: Callable[[], object], seconds: float, stopping: threading.Event
) -> None:
    """Starts a thread that runs `work` now, and again after each pause of `seconds`."""
    arguments = current_app.app_context(), duty, work, seconds, stopping
    threading.Thread(target=_repeat, args=arguments, name=duty, daemon=True).start()


def _repeat(
    context: AppContext,
    duty: Duty,
    work: Callable[[], object],
    seconds: float,
    stopping: threading.Event,
) -> None:
    with context:
        while not stopping.is_set():
            pause = seconds
            try:
                with closing(db.session):
                    if not isolation.run_duty(duty, work):
                        pause = max(seconds, RETRY_SECONDS)
            except isolation.OUTAGES as error:
                # The process's main loop warns of an outage, so each duty need not do so too.
                log.info("The duty %s must wait: %s", duty, error)
                db.session.remove()
            stopping.wait(pause)
