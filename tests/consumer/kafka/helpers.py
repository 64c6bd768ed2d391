from consumer.errors import UnavailableError
from tests.stack import wait_until


def fill(producer, topic, count, partition=0, first=0):
    """Each message's value is its number."""
    for number in range(first, first + count):
        producer.send(topic, b"%d" % number, partition=partition)
    producer.flush()


def read(source, starts, ends):
    """Poll until every partition reaches its end, and check that the batches leave no gap or overlap."""
    positions, values = dict(starts), {partition: [] for partition in starts}

    def all_arrived():
        for batch in source.poll(100):
            assert batch.start == positions[batch.partition] < batch.end
            positions[batch.partition] = batch.end
            values[batch.partition] += batch.values()
        return positions == ends

    wait_until(all_arrived, 20)
    return values


def follow_and_read(source, partition, start, end):
    source.follow({partition: start})
    return read(source, {partition: start}, {partition: end})[partition]


def numbers(start, end):
    return [b"%d" % number for number in range(start, end)]


def is_silent(source):
    return not any(source.poll(200) for _ in range(3))


def failure_of(call):
    try:
        call()
    except UnavailableError as error:
        return error
    return None
