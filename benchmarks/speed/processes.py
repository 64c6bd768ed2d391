"""What whole processes cost. Linux only, since it reads /proc."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple


class Cost(NamedTuple):
    cpu_seconds: float
    """Of all the processes, with all their threads."""
    peak_megabytes: float
    """Of the largest."""
    wall_seconds: float


def finish(processes: Sequence["Popen[bytes]"]) -> Cost:
    """Wait for processes that have just been started."""
    started, before, peak = time.monotonic(), os.times(), 0.0
    while running := [process for process in processes if process.poll() is None]:
        peak = max(peak, *map(peak_megabytes, running))
        time.sleep(0.02)
    assert not any(process.returncode for process in processes), [process.args for process in processes]
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(cpu, peak, time.monotonic() - started)


def peak_megabytes(process: "Popen[bytes]") -> float:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def cpu_so_far(process: "Popen[bytes]") -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
