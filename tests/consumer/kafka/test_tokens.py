"""OAUTHBEARER, against a broker that verifies signatures and ends a session when its token expires."""

import base64
import logging
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest
from pydantic import ValidationError

from consumer.config.kafka import KafkaSettings
from consumer.errors import UnavailableError
from consumer.kafka.client import Client
from consumer.kafka.connect import open_producer, open_source
from consumer.kafka.kafka_python.library import KAFKA_PYTHON
from tests.consumer.kafka.helpers import failure_of, fill, numbers, read
from tests.stack import Kafka, TokenEndpoint, wait_until

WRONG = "hunter2-secret"


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with TokenEndpoint(tmp_path_factory.mktemp("issuer")) as server:
        yield server


@pytest.fixture(scope="module")
def kafka(issuer):
    with Kafka(secure=True, tokens=issuer) as server:
        yield server


@pytest.fixture
def tls(kafka):
    return {
        "bootstrap_servers": kafka.sasl_address,
        "security_protocol": "SASL_SSL",
        "ca_file": kafka.certificates.ca,
        "group_id": uuid.uuid4().hex,
    }


@pytest.fixture
def oauth(tls, issuer):
    issuer.issued, issuer.answer, issuer.lifetime = [], None, 300
    return tls | {
        "sasl_mechanism": "OAUTHBEARER",
        "username": issuer.client_id,
        "password": issuer.secret,
        "oauth_token_url": issuer.url,
        "oauth_ca_file": issuer.certificates.ca,
    }


@pytest.fixture
def aws(tls, monkeypatch):
    """With no credentials, and no way to look for any beyond the environment."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    return tls | {"sasl_mechanism": "AWS_MSK_IAM", "aws_region": "eu-west-1"}


def on_both_clients(work):
    with ThreadPoolExecutor() as threads:
        return list(threads.map(work, ("kafka-python", "confluent")))


def failure(fields):
    with closing(open_source(KafkaSettings(**fields), [], grouped=False)) as source:
        return str(failure_of(lambda: source.extents(["events"])))


def test_writing_and_reading_outlive_their_tokens(oauth, issuer, topic):
    issuer.lifetime = 2
    more = {"oauth_scope": "read write", "oauth_extensions": {"logicalCluster": "one"}}

    def stream(client):
        name, settings = topic(), KafkaSettings(**oauth | more | {"client": client, "group_id": client})
        with (
            closing(open_producer(settings)) as producer,
            closing(open_source(settings, [name], grouped=True)) as source,
        ):
            (partition,) = wait_until(source.assignment)
            source.follow({partition: 0})
            sent, until = 0, time.monotonic() + 2.5 * issuer.lifetime
            while time.monotonic() < until:
                fill(producer, name, 5, first=sent)
                assert read(source, {partition: sent}, {partition: sent + 5})[partition] == numbers(
                    sent, sent + 5
                )
                sent += 5
            assert source.extents([name]).partitions[partition].end == sent

    started = time.monotonic()
    on_both_clients(stream)
    # Each client's connections share a token, and renew it at half its life.
    assert 2 * 3 <= len(issuer.issued) <= 2 * (time.monotonic() - started + 1)
    assert all(
        form == {"grant_type": "client_credentials", "scope": "read write"} for _, form in issuer.issued
    )


@pytest.mark.parametrize(
    ("mistake", "answer", "cause"),
    [
        ({"password": WRONG}, None, "HTTP 401: the client id (username) or secret (password) is wrong"),
        ({"oauth_ca_file": None}, None, "certificate verify failed"),
        ({}, (400, {"error": "invalid_scope"}), "oauth_scope is wrong"),
        ({}, (503, {}), "HTTP 503: it is failing"),
        ({}, (302, {}), "HTTP 302"),
        ({}, (200, {"access_token": f"{WRONG}\x01"}), "not an OAuth token"),
        ({}, (200, [WRONG]), "not an OAuth token"),
    ],
)
def test_no_token_gives_one_clear_line(oauth, issuer, client, capfd, monkeypatch, mistake, answer, cause):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    issuer.answer = answer
    message = failure(oauth | mistake | {"client": client})
    assert f"no token from {issuer.url}: " in message and cause in message
    assert not any(text in message for text in ("\n", WRONG, issuer.secret))
    assert capfd.readouterr().err == ""


def test_a_token_that_the_broker_refuses_is_named_and_not_shown(oauth, aws, issuer, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", WRONG)
    ways = [(oauth | {"oauth_audience": "another"}, "audience"), (aws, "IAM policy")]
    with ThreadPoolExecutor() as threads:
        found = threads.map(lambda way: on_both_clients(lambda own: failure(way[0] | {"client": own})), ways)
    for (_, cause), messages in zip(ways, found, strict=True):
        for message in messages:
            assert "the token is refused" in message and cause in message
            assert not any(text in message for text in (WRONG, *(token for token, _ in issuer.issued)))


def test_a_token_serves_through_an_outage_and_a_rotated_secret_is_read(oauth, issuer, tmp_path, monkeypatch):
    (file := tmp_path / "secret").write_text(issuer.secret + "\n", "utf-8")
    client = Client(KafkaSettings(**oauth | {"password": None, "password_file": file}), KAFKA_PYTHON)
    first, now = client.tokens.current(), time.time()
    monkeypatch.setattr(issuer, "secret", "rotated")
    monkeypatch.setattr(time, "time", lambda: now + 200)
    assert client.tokens.current() == first
    monkeypatch.setattr(time, "time", lambda: now + 301)
    with pytest.raises(UnavailableError, match="HTTP 401"):
        client.prepare_login()
    file.write_text("rotated")
    monkeypatch.setattr(time, "time", lambda: now + 304)
    assert client.tokens.current().text == issuer.issued[-1][0] != first.text


def test_aws_tokens_are_signed_for_the_region(aws, monkeypatch):
    assert "no AWS credentials to sign with (none were found)" in failure(aws)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", WRONG)
    token = Client(KafkaSettings(**aws | {"group_id": "signed"}), KAFKA_PYTHON).tokens.current()
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token.text + "==").decode()).query)
    assert query["X-Amz-Credential"][0].split("/")[::2] == ["dummy", "eu-west-1", "aws4_request"]
    assert token.expires_at == pytest.approx(time.time() + 900, abs=30)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"oauth_token_url": None}, "needs oauth_token_url"),
        ({"oauth_token_url": f"https://me:{WRONG}@issuer.test/token"}, "no user name"),
        ({"oauth_token_url": "http://issuer.test/token"}, "must be https"),
        ({"password": None}, "DRIFTGAUGE_KAFKA__PASSWORD"),
        ({"sasl_mechanism": "PLAIN"}, "sasl_mechanism OAUTHBEARER"),
        ({"oauth_extensions": {"auth": "x"}}, "only letters"),
        ({"aws_region": "eu-west-1"}, "sasl_mechanism AWS_MSK_IAM"),
    ],
)
def test_settings_that_cannot_work_are_refused(oauth, mistake, cause):
    with pytest.raises(ValidationError, match=cause) as raised:
        KafkaSettings(**oauth | mistake)
    assert WRONG not in str(raised.value)
