"""The first settings file: short, commented and ready to run."""

import math
import re

import yaml

from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from sketches.reference import Reference

_COMMENT_COLUMN = 38


def settings_text(model: str, settings: ModelSettings, reference: Reference, kafka: KafkaSettings) -> str:
    fields = settings.fields.model_dump(exclude_defaults=True)
    paths = fields.pop("paths", {})
    spare = [segment.column for segment in reference.layout.segments]
    lines = [
        "# Every setting is described in docs/settings.md. The environment overrides this file,",
        "# as in DRIFTGAUGE_STORE or DRIFTGAUGE_KAFKA__BOOTSTRAP_SERVERS.",
        "kafka:",
        _line(1, "bootstrap_servers", kafka.bootstrap_servers),
        _line(1, "group_id", kafka.group_id),
        _line(0, "store", "driftgauge.db", "for several replicas: redis://localhost:6379/0"),
        _line(0, "listen", "127.0.0.1:9464", "/metrics, /healthz, /readyz, and the page at /"),
        "models:",
        f"  {_yaml(model)}:",
        _line(2, "topic", settings.topic),
        _line(2, "format", settings.format, "or avro, protobuf, kserve"),
        _line(2, "reference", settings.reference),
        _commented("    fields:" if fields or paths else "    # fields:", "dotted paths into the event"),
        *(_line(3, role, path) for role, path in fields.items()),
        *_offer("timestamp" not in fields, 3, "timestamp", "ts", "without it, the Kafka message's own time"),
        *_offer("features" not in fields, 3, "features", "features", "if the features are nested"),
        *(["      paths:"] if paths else []),
        *(_line(4, name, path) for name, path in paths.items()),
        _line(2, "bucket", str(settings.bucket), "alerts are decided in steps of this much event time"),
        _line(2, "windows", list(map(str, settings.windows))),
        *([_line(2, "timezone", settings.timezone)] if settings.timezone != "UTC" else []),
        *([_line(2, "segments", settings.segments)] if settings.segments else []),
        *_offer(
            bool(spare) and not settings.segments, 2, "segments", spare, "the reference has these slices"
        ),
        *([_line(2, "joint", True)] if settings.joint else []),
        *_offer(
            bool(reference.layout.joint) and not settings.joint, 2, "joint", True, "drift between features"
        ),
        *_offer("id" in fields, 2, "labels", {"topic": "labels"}, "for labels that arrive later"),
        *_offer(True, 2, "owner", "my-team", "alerts are routed to this team"),
    ]
    return "\n".join(lines) + "\n"


def _offer(applies: bool, depth: int, key: str, value: object, comment: str) -> list[str]:
    """A setting that is commented out."""
    return [_commented(f"{'  ' * depth}# {key}: {_yaml(value)}", comment)] if applies else []


def _line(depth: int, key: str, value: object, comment: str = "") -> str:
    return _commented(f"{'  ' * depth}{_yaml(key)}: {_yaml(value)}", comment)


def _commented(line: str, comment: str) -> str:
    return f"{line:<{_COMMENT_COLUMN - 2}}  # {comment}" if comment else line


def _yaml(value: object) -> str:
    """On one line, and quoted unless it plainly stays the text that it is."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    is_plain = re.fullmatch(r"\w[\w.-]*(:\d+)?", str(value), re.ASCII) and _stays_text(str(value))
    return (
        str(value)
        if is_plain
        else yaml.safe_dump(value, default_style='"', width=math.inf, allow_unicode=True).strip()
    )


def _stays_text(word: str) -> bool:
    return isinstance(node := yaml.compose(word), yaml.ScalarNode) and node.tag.endswith(":str")
