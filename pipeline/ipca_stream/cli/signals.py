"""Stopping a long command in good order."""

import signal
from threading import Event, Thread

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def stop_on_signals() -> Event:
    """Set by Ctrl-C or SIGTERM. A second signal ends the process at once."""
    stop = Event()

    def handle(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        Thread(target=stop.set).start()  # this thread may have been holding the event's lock

    for number in _SIGNALS:
        signal.signal(number, handle)
    return stop
