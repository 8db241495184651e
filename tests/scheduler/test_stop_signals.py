import signal

from bookables.jobs.stopping import stop_on


def test_a_signal_that_comes_while_the_event_is_locked_still_sets_it():
    before = signal.getsignal(signal.SIGUSR1)
    try:
        stopping = stop_on(signal.SIGUSR1)
        # As when it interrupts a wait, or the handler of the signal before it.
        with stopping._cond:
            signal.raise_signal(signal.SIGUSR1)
        assert stopping.wait(60)
    finally:
        signal.signal(signal.SIGUSR1, before)
