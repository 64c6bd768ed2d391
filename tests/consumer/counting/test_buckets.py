"""From rows to buckets."""

from benchmarks.speed import events
from benchmarks.speed.common import as_rows, spec_for
from consumer.counting.buckets import bucket_cells


def test_rows_weigh_by_the_further_buckets_that_they_fill_in_any_order():
    spec = spec_for(2)
    one, two, many = (next(as_rows(events.draw(100, 0, features=2, per_minute=n))) for n in (100, 50, 1))
    shuffled = two.take(two.columns["score"].argsort())
    assert bucket_cells(spec, one) == 0 < bucket_cells(spec, two) == bucket_cells(spec, shuffled)
    assert bucket_cells(spec, many) == 99 * bucket_cells(spec, two)
