"""Turns the signals that ask a process to stop into an event."""

import _thread
import signal
import threading


def stop_on(*signals: signal.Signals) -> threading.Event:
    """Returns an event that is set when the process gets any of the signals."""
    stopping = threading.Event()
    for number in signals:
        # The handler may interrupt code that holds the event's lock, and would deadlock if it set
        # the event itself. So a new thread sets it. `Thread.start` takes locks too, which the
        # low-level call does not.
        signal.signal(number, lambda *_: _thread.start_new_thread(stopping.set, ()))
    return stopping
