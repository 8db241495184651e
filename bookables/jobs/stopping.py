"""Turns the signals that ask a process to stop into an event."""

import _thread
import signal
import threading


def stop_on(*signals: signal.Signals) -> threading.Event:
    stopping = threading.Event()
    for number in signals:
        # A handler may interrupt code that holds the event's lock, and would wait on it for ever.
        signal.signal(number, lambda *_: _thread.start_new_thread(stopping.set, ()))
    return stopping
