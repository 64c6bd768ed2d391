"""The settings file, and what is said when it is wrong."""

import pytest

from consumer.config.settings import load_settings
from consumer.errors import InputError

MODEL = "models:\n  fraud:\n    reference: fraud.json\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (path := tmp_path / "driftgauge.yaml").write_text(text, encoding)
        return load_settings(path)

    return write_and_load


def test_defaults_are_closed_and_paths_are_beside_the_file(load, tmp_path):
    settings = load(MODEL, "utf-8-sig")
    assert (settings.listen, settings.store) == ("127.0.0.1:9464", str(tmp_path / "driftgauge.db"))
    assert settings.models["fraud"].reference == str(tmp_path / "fraud.json")
    assert [str(window) for window in settings.models["fraud"].windows] == ["1h", "24h"]


def test_the_environment_overrides_single_keys(load, monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_STORE", "redis://cache:6379/0")
    monkeypatch.setenv("DRIFTGAUGE_KAFKA__BOOTSTRAP_SERVERS", "broker:9092")
    settings = load(f"store: local.db\nkafka: {{group_id: mine, bootstrap_servers: 'old:1'}}\n{MODEL}")
    assert settings.store == "redis://cache:6379/0"
    assert (settings.kafka.bootstrap_servers, settings.kafka.group_id) == ("broker:9092", "mine")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{MODEL}    window: [1h]", "unknown key models.fraud.window (did you mean windows?)"),
        (f"stor: redis://:hunter2@cache\n{MODEL}", "unknown key stor (did you mean store?)"),
        (f"store: [redis://:hunter2@cache\n{MODEL}", "line 2"),
        (f"_env_file: hunter2\n{MODEL}", "unknown key _env_file"),
        (f"{MODEL}    bucket: 60", "models.fraud.bucket: '60' is not a duration"),
        (f"{MODEL}    bucket: 7m", "the window 1h is not a whole number of buckets of 7m"),
        (f"{MODEL}    bucket: 1s", "use a longer bucket"),
        (f"{MODEL}  fraud:\n    reference: other.json", "line 4: fraud stands twice"),
        (f"listen: '9464'\n{MODEL}", "write host:port"),
        ("models:\n  fraud: {topic: t}", "models.fraud.reference is required"),
        ("", "holds no settings"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(load, text, said):
    with pytest.raises(InputError) as error:
        load(text)
    assert said in str(error.value)
    assert "hunter2" not in str(error.value)
