import pytest

from tests.faults.harness import run


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("client", "seed"), [("kafka-python", 1), ("confluent", 2)])
def test_every_kind_of_fault_leaves_every_figure_exact(tmp_path, client, seed):
    result = run(tmp_path, seed=seed, events=132_000, faults=11, client=client)
    assert (result.lost, result.doubled, result.mismatches[:10]) == (0, 0, [])
    assert result.alerts >= 3
