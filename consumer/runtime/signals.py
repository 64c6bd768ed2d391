"""SIGTERM and Ctrl-C, as requests to stop that always end the process."""

import faulthandler
import signal
import threading

STOP_SECONDS = 45
"""Within the grace that the Helm chart asks for."""


def stop_on_signals(stopping: threading.Event, seconds: float = STOP_SECONDS) -> None:
    """A process that is still there after that long prints where each thread is stuck, and exits with 1.

    That loses nothing, since a commit lands whole or not at all.
    """

    def request_stop(*_: object) -> None:
        if not stopping.is_set():
            faulthandler.dump_traceback_later(seconds, exit=True)  # It works though a library holds the GIL.
        # A handler interrupts the main thread, which may hold the event's lock.
        threading.Thread(target=stopping.set, daemon=True).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, request_stop)
