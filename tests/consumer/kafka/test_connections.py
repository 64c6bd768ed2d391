"""Security and outages, on a broker of their own."""

import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import ValidationError

from consumer.config.kafka import KafkaSettings
from consumer.errors import InputError, UnavailableError
from consumer.kafka.connect import open_producer, open_source
from consumer.kafka.messages import Extents, Partition
from tests.consumer.kafka.helpers import failure_of, fill, follow_and_read, is_silent, numbers
from tests.stack import Kafka, free_port, wait_until

WRONG = "hunter2-secret"


@pytest.fixture(scope="module")
def kafka():
    """Unlike the shared broker, it creates topics for any client that lets it."""
    properties = {"auto.create.topics.enable": "true", "group.max.session.timeout.ms": 60_000}
    with Kafka(secure=True, properties=properties) as server:
        yield server


def sasl(kafka):
    return {
        "bootstrap_servers": kafka.sasl_address,
        "security_protocol": "SASL_SSL",
        "username": kafka.username,
        "password": kafka.password,
        "ca_file": kafka.certificates.ca,
    }


@pytest.mark.parametrize("way", ["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "certificate"])
def test_writing_and_reading_over_tls(kafka, client, topic, tmp_path, way):
    (tmp_path / "password").write_text(kafka.password + "\n")
    security = sasl(kafka) | {"sasl_mechanism": way}
    if way == "PLAIN":
        security |= {"password": None, "password_file": tmp_path / "password"}
    elif way == "certificate":
        security = {
            "bootstrap_servers": kafka.tls_address,
            "security_protocol": "SSL",
            "ca_file": kafka.certificates.ca,
            "cert_file": kafka.certificates.certificate,
            "key_file": kafka.certificates.key,
        }
    name = topic()
    settings = KafkaSettings(client=client, group_id=name, **security)
    with closing(open_producer(settings)) as producer:
        fill(producer, name, 5)
    with closing(open_source(settings, [name], grouped=True)) as source:
        (partition,) = wait_until(source.assignment)
        assert follow_and_read(source, partition, 0, 5) == numbers(0, 5)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"password": WRONG}, "password or SASL mechanism is wrong"),
        ({"ca_file": None}, "certificate verify failed"),
        ({"bootstrap_servers": f"127.0.0.1:{free_port()}"}, "(?i)refused"),
    ],
    ids=["password", "authority", "port"],
)
def test_a_mistake_gives_one_clear_line_and_nothing_else(kafka, source, capfd, monkeypatch, mistake, cause):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    threads = set(threading.enumerate())
    mistaken = source("events", **sasl(kafka) | mistake)
    with pytest.raises(UnavailableError, match=cause) as raised:
        mistaken.extents(["events"])
    message = str(raised.value)
    assert not any(text in message for text in ("\n", WRONG, kafka.password))
    assert capfd.readouterr().err == ""
    wait_until(lambda: set(threading.enumerate()) <= threads, 2)


_COLLECTED_ON_THE_LIBRARYS_THREAD = """
import gc, sys, time
from concurrent.futures import Future
from contextlib import closing
from consumer.config.kafka import KafkaSettings
from consumer.errors import UnavailableError
from consumer.kafka.connect import open_source

def fail():
    with closing(open_source(settings, ["events"], grouped=False)) as source:
        try:
            source.extents(["events"])
        except UnavailableError as error:
            kept = error  # A cycle through the traceback, which only the collector frees.
            print(kept.dependency)

def set_exception(future, error, plain=Future.set_exception):
    gc.collect()
    plain(future, error)

settings = KafkaSettings(client="confluent", bootstrap_servers=sys.argv[1])
gc.disable()
Future.set_exception = set_exception
fail()
time.sleep(2)  # Questions that are still open time out now.
"""


def test_an_outage_leaves_no_confluent_client_to_the_garbage_collector():
    """The library aborts the process if a client is destroyed on its own thread."""
    program = [sys.executable, "-c", _COLLECTED_ON_THE_LIBRARYS_THREAD, f"127.0.0.1:{free_port()}"]
    result = subprocess.run(program, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "kafka\n", "")


def test_a_group_that_refuses_us_says_so(topic, source):
    member = source(topic(), grouped=True, session_timeout="2m")
    assert "session_timeout" in str(wait_until(lambda: failure_of(member.assignment)))


def test_reading_never_creates_a_topic(kafka, source):
    member, reader = source("absent", grouped=True), source("absent")
    reader.follow({Partition("absent", 0): 0})
    assert is_silent(reader)
    assert is_silent(member)
    assert reader.extents(["absent"]) == Extents({}, {})


def test_outages_are_noticed_and_reading_goes_on_where_it_was(kafka, topic):
    name = topic()
    partition = Partition(name, 0)
    settings = [
        KafkaSettings(client=client, group_id=client, **sasl(kafka))
        for client in ("kafka-python", "confluent")
    ]
    sources = [open_source(each, [name], grouped=True) for each in settings]

    def send_and_read_ten(first):
        with closing(open_producer(settings[0])) as producer:
            fill(producer, name, 10, first=first)
        for source in sources:
            wait_until(source.assignment)
            assert follow_and_read(source, partition, first, first + 10) == numbers(first, first + 10)

    def failures():
        with ThreadPoolExecutor() as threads:
            return list(threads.map(lambda source: failure_of(lambda: source.extents([name])), sources))

    def assert_noticed():
        started = time.monotonic()
        assert all(failures())
        assert time.monotonic() - started < 6

    try:
        send_and_read_ten(0)
        assert not any(failures())
        kafka.freeze()
        assert_noticed()
        assert_noticed()  # Now it is the TLS handshake that hangs.
        kafka.kill()
        kafka.start()
        wait_until(lambda: not any(failures()))
        send_and_read_ten(10)
    finally:
        for source in sources:
            source.close()


def test_brokers_may_be_a_list():
    assert KafkaSettings(bootstrap_servers=["a:1", "[::1]:2"]).bootstrap_servers == "a:1,[::1]:2"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"bootstrap_servers": f"kafka://user:{WRONG}@broker:9092"}, "host:port"),
        ({"username": "monitor", "password": WRONG}, "needs security_protocol"),
        ({"security_protocol": "sasl_ssl", "username": "monitor"}, "DRIFTGAUGE_KAFKA__PASSWORD"),
        ({"ca_file": "ca.pem"}, "need security_protocol"),
        ({"security_protocol": "SSL", "cert_file": "me.pem"}, "go together"),
    ],
)
def test_settings_that_cannot_work_are_refused(fields, cause):
    with pytest.raises(ValidationError, match=cause) as raised:
        KafkaSettings(**fields)
    assert WRONG not in str(raised.value)


def test_a_missing_file_is_named(client, tmp_path):
    missing = tmp_path / "missing"
    for fields in (
        {"security_protocol": "SSL", "ca_file": missing},
        {"security_protocol": "SASL_PLAINTEXT", "username": "monitor", "password_file": missing},
    ):
        with pytest.raises(InputError, match=str(missing)):
            open_producer(KafkaSettings(client=client, **fields))
