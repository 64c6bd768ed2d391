"""Errors that users read. Each message is one line, names the cause and holds no secret."""


class DriftgaugeError(Exception):
    """The work failed."""

    exit_status = 1


class InputError(DriftgaugeError):
    """The call, the settings or a file is wrong; trying again will not help."""

    exit_status = 2


class UnavailableError(DriftgaugeError):
    """Kafka, the store or the schema registry cannot be used now. The service waits and tries again."""

    def __init__(self, dependency: str, message: str) -> None:
        super().__init__(message)
        self.dependency = dependency


class BriefWaitError(UnavailableError):
    """It is too early to say that the wait will not end by itself."""


class StoreFullError(UnavailableError):
    """The store can be read, and has no room for a write."""


class DamagedRecordError(DriftgaugeError):
    def __init__(self, model: str, key: str) -> None:
        super().__init__(
            f"the record {key} of {model} is damaged: see `driftgauge repair` in the runbook (/runbook)"
        )
        self.key = key


def as_fault(model: str, error: Exception) -> DriftgaugeError:
    """Any failure, as a line that is safe to show: an unforeseen one may quote events or secrets."""
    if isinstance(error, DriftgaugeError):
        return error
    return DriftgaugeError(f"{model} fails with {type(error).__name__}: see the service's log")
