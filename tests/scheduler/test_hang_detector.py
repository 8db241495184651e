"""A worker tells a thread that hangs from one that a running job is waiting for."""

import subprocess
import sys

import pytest

# This runs in a process of its own, where the only threads are those that it starts.
PROGRAM = """
import threading
from flask import Flask
from redis import Redis
from bookables.jobs import job_threads

job_threads.THREAD_EXIT_SECONDS = 0
Flask("test").app_context().push()
detector = job_threads.HangDetector()

def start_job():
    call_returns, job_ends, before = threading.Event(), threading.Event(), threading.enumerate()

    def work():
        threading.Thread(target=call_returns.wait, name="call", daemon=True).start()
        job_threads.free_worker()
        job_ends.wait()

    job = job_threads.ThreadedJob.create(print, connection=Redis(unix_socket_path="/nonexistent"))
    job._execute = work
    job.perform()
    started = {thread.name: thread for thread in threading.enumerate() if thread not in before}
    return {"call": (call_returns, started["call"]), "job": (job_ends, started["job"])}

def end(event, thread):
    event.set()
    thread.join()

first, second = start_job(), start_job()
print(detector.has_hung_thread())
end(*second["call"]), end(*second["job"])
print(detector.has_hung_thread())
third = start_job()
end(*first["job"])
print(detector.has_hung_thread())
"""


@pytest.mark.slow
def test_a_thread_hangs_once_its_own_job_has_ended_although_another_job_runs():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert printed.stdout.split() == ["False", "False", "True"], printed.stderr
