"""A timer signal that interrupts a running call."""

import signal
from contextlib import contextmanager


@contextmanager
def alarm(handler, every=0.05):
    before = signal.signal(signal.SIGALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_REAL, every, every)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def interrupt():
    signal.setitimer(signal.ITIMER_REAL, 0)
    raise KeyboardInterrupt
