import subprocess
import sys

PROGRAM = """
import ctypes, signal, threading
from consumer.runtime.signals import stop_on_signals
stopping = threading.Event()
stop_on_signals(stopping, {seconds})
with stopping._cond:
    signal.raise_signal(signal.SIGTERM)
stopping.wait()
def close_for_ever():
    ctypes.PyDLL(None).sleep(100)
{then}
"""


def stopped(seconds, then):
    program = PROGRAM.format(seconds=seconds, then=then)
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=50)


def test_a_signal_stops_a_process_even_while_it_holds_the_lock_of_its_event():
    assert stopped(40, "").returncode == 0


def test_a_process_whose_library_hangs_exits_and_says_where():
    result = stopped(0.5, "close_for_ever()")
    assert result.returncode == 1
    assert "in close_for_ever" in result.stderr
