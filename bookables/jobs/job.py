"""The one RQ job: run the tasks of a claim on one node."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from flask import Flask, current_app

from bookables import broker
from bookables.db import stop_reading
from bookables.services import dispatch
from bookables.services.site import get_site
from bookables.services.steps import runner

LANES_AT_ONCE = 32
# For this long a job takes on further steps of its node. Then other nodes get the worker.
TAKING_SECONDS = 5
# While a slow step holds the worker anyway, the node's other steps need not wait for it.
STUCK_TAKING_SECONDS = 120
LOOK_SECONDS = 0.25
RENEW_SECONDS = dispatch.LEASE.total_seconds() / 4


def run_claim(claim: str) -> None:
    app: Flask = current_app._get_current_object()  # type: ignore[attr-defined]
    node_id, lanes = dispatch.begin(claim)
    if not lanes:
        return

    def run_lane(lane: dispatch.Lane) -> None:
        with app.app_context():
            for task_id in lane:
                runner.run_task(task_id, claim, node_id, link)

    began = renewed = time.monotonic()
    with closing(runner.link_to(node_id)) as link, ThreadPoolExecutor(LANES_AT_ONCE) as pool:
        running = {pool.submit(run_lane, lane) for lane in lanes}
        while running:
            done, running = wait(running, LOOK_SECONDS)
            for lane in done:
                lane.result()
            if running and time.monotonic() - renewed >= RENEW_SECONDS:
                dispatch.renew(claim)
                renewed = time.monotonic()
            if time.monotonic() - began < (STUCK_TAKING_SECONDS if running else TAKING_SECONDS):
                running |= {
                    pool.submit(run_lane, new) for new in dispatch.claim_more(claim, node_id)
                }
            stop_reading()
    broker.wake_scheduler(get_site().key)
    stop_reading()
