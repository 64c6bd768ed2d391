import pytest

from tests.faults.harness import run
from tests.faults.schedule import Fault


def assert_exact(result):
    assert (result.lost, result.doubled, result.mismatches[:10]) == (0, 0, [])
    assert result.alerts >= 3


@pytest.mark.timeout(600)
def test_faults_of_brokers_and_replicas_leave_every_figure_and_the_log_exact(tmp_path):
    kinds = [
        "add_replica",
        "empty_redis",
        "kill_leader",
        "kill_replica",
        "add_partition",
        "freeze_broker",
        "remove_replica",
        "roll_brokers",
        "freeze_replica",
        "fill_redis",
    ]
    assert_exact(run(tmp_path, seed=1, events=132_000, faults=[Fault(kind) for kind in kinds]))


@pytest.mark.timeout(600)
def test_deploys_among_other_faults_leave_every_figure_exact_and_page_once(tmp_path):
    faults = [
        Fault("remove_pod format", "stall_redis"),
        Fault("kill_seeder"),
        Fault("lose_deploy"),
        Fault("revert bucket", "fail_redis_over"),
        Fault("remove_pod topic"),
        Fault("restart_kafka"),
        Fault("kill_pod where", "kill_redis"),
        Fault("restart_old_pod"),
        Fault("revert segments"),
    ]
    assert_exact(run(tmp_path, seed=2, events=132_000, faults=faults, client="confluent"))
