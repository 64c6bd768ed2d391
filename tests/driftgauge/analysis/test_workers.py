"""Jobs on several cores."""

import os

import pytest

from driftgauge.analysis.workers import in_workers

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
JOBS = list(map(str, range(20)))


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1}, raising=False)


def test_many_jobs_go_to_other_processes_and_come_back_in_order():
    jobs, processes = zip(*in_workers(lambda job: (job, os.getpid()), JOBS), strict=True)
    assert list(jobs) == JOBS
    assert os.getpid() not in processes[1:]
    assert set(in_workers(lambda _: os.getpid(), JOBS[:3])) == {os.getpid()}


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(in_workers(lambda job: 1 / (int(job) - 7), JOBS))
