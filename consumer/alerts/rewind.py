"""Takes evaluation back to the present, after timestamps that were ahead of it have been mended."""

from consumer.config.spec import ModelSpec
from consumer.state import monitoring_log
from consumer.state.counters import Counters
from consumer.state.results import drop_results
from consumer.state.totals import read_totals, write_totals
from consumer.store.transaction import Transaction
from consumer.times import written


def rewind(
    transaction: Transaction, spec: ModelSpec, counters: Counters, buckets: range
) -> monitoring_log.LogEntry:
    """`buckets` are those from the first to judge again up to the present. No count changes."""
    totals, start = read_totals(transaction, spec), buckets.start * spec.bucket
    was = counters.head.closed
    assert was is not None
    totals.open_buckets = counters.filled(buckets) + totals.open_from(was)
    write_totals(transaction, spec, totals)
    counters.reopen(buckets.start)
    drop_results(transaction, spec, after=start)
    zone = spec.settings.timezone
    text = (
        f"evaluation stood at {written(was * spec.bucket, zone)}, ahead of the clock, "
        f"while events arrive live: it goes back to {written(start, zone)}, and CUSUM restarts"
    )
    return monitoring_log.append(transaction, "data", text)
