"""The service's own log: JSON lines, or text on a terminal."""

import json
import logging
import sys
from collections.abc import Iterable

from consumer.state.monitoring_log import LogEntry
from consumer.text import printable
from consumer.times import iso

log = logging.getLogger("driftgauge")
_FIELDS = ("model", "dependency", "alert", "severity")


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
        level, text, extra = (
            logging.WARNING if entry.kind in ("data", "raised") else logging.INFO,
            entry.text,
            {},
        )
        if alert := entry.alert:
            text = f"{alert.severity} alert {alert.id} {entry.kind}: {text}"
            extra = {"alert": alert.id, "severity": alert.severity}
        log.log(level, "%s", text, extra={"model": model, **extra})
