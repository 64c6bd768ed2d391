"""The service's own log: JSON lines, or text on a terminal."""

import json
import logging
import sys
from collections.abc import Iterable

from consumer.state.monitoring_log import LogEntry
from consumer.text import printable
from consumer.times import iso

log = logging.getLogger("driftgauge")
_FIELDS = ("model", "dependency", "incident", "alert", "severity")
_WARNINGS = ("data", "opened", "escalated", "raised")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": iso(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        line |= {field: getattr(record, field) for field in _FIELDS if hasattr(record, field)}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        model = f"{record.model}: " if hasattr(record, "model") else ""
        time = self.formatTime(record, "%H:%M:%S")
        return f"{time} {record.levelname.lower():7} {model}{printable(record.message)}"


def start_logging(log_format: str, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    as_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    handler.setFormatter(_TextFormatter() if as_text else _JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(level)


def log_entries(model: str, entries: Iterable[LogEntry]) -> None:
    """Repeat what has entered the monitoring log."""
    for entry in entries:
        text, extra = entry.text, {"model": model}
        if case := entry.alert or entry.incident:
            what = "alert" if entry.alert else "incident"
            text = f"{case.severity} {what} {case.id} {entry.kind}: {text}"
            extra |= {"incident": str(entry.incident_id), what: case.id, "severity": case.severity}
        log.log(logging.WARNING if entry.kind in _WARNINGS else logging.INFO, "%s", text, extra=extra)
