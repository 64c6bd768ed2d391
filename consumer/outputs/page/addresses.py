"""Where each view is. All of an address is in its query, so it holds under any path prefix."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, fields, replace
from typing import Self
from urllib.parse import parse_qsl, quote, urlencode

from consumer.alerts.detectors import ON_LABELS
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.times import iso
from sketches.layout import ALL, content_id


@dataclass(frozen=True)
class PageAddress:
    """What is empty is left to its default."""

    model: str = ""
    view: str = ""
    incident: str = ""
    feature: str = ""
    version: str = ""
    """One that has a reference of its own. The others are segments."""
    segment: str = ""
    window: str = ""
    since: str = ""
    until: str = ""
    kind: str = ""
    q: str = ""
    sort: str = ""
    start: str = ""
    """Where in a long list its page begins."""

    @classmethod
    def parse(cls, query: str) -> Self:
        known = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in parse_qsl(query) if name in known})

    def but(self, **changes: object) -> Self:
        return replace(self, **{name: "" if own is None else str(own) for name, own in changes.items()})

    def given(self, *left_out: str) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value and name not in left_out}

    def __str__(self) -> str:
        return "?" + urlencode(self.given(), quote_via=quote, safe=":", errors="replace")


@dataclass(frozen=True)
class LiveLinks:
    """Within one model, or one of its versions."""

    model: str
    version: str | None = None
    is_live = True

    def of_version(self, version: str | None) -> Self:
        return replace(self, version=version)

    def view(self, name: str | None, **others: object) -> str:
        return str(PageAddress(self.model).but(view=name, version=self.version, **others))

    def incident(self, id_: str) -> str:
        return str(PageAddress(self.model, incident=id_))

    def feature(
        self,
        name: str,
        segment: str = ALL,
        window: str | None = None,
        period: tuple[int, int | None] | None = None,
    ) -> str:
        """A period without an end goes on to the latest events."""
        since, until = (time and iso(time) for time in period or (None, None))
        place = None if segment == ALL else segment
        return self.view(None, feature=name, segment=place, window=window, since=since, until=until)

    def alert(self, alert: Alert) -> str | None:
        """To what it is about, from its onset until it cleared."""
        own = self.of_version(alert.own_reference)
        if alert.feature != WHOLE_MODEL:
            return own.feature(alert.feature, alert.segment, period=(alert.onset, alert.resolved_at))
        if alert.detector in ON_LABELS:
            return own.view("performance", segment=None if alert.segment == ALL else alert.segment)
        return None


@dataclass(frozen=True)
class FileLinks:
    """The same within one file. None for what it does not hold."""

    slices: Collection[tuple[str, str]] = ()
    """The features and segments whose bins it holds, beside those of all traffic."""
    version: str | None = None
    is_live = False

    def of_version(self, version: str | None) -> Self:
        return replace(self, slices=(), version=version)

    def view(self, name: str | None, **_: object) -> None:
        return None

    def incident(self, id_: str) -> str:
        return f"#incident-{id_}"

    def feature(self, name: str, segment: str = ALL, *_: object, **__: object) -> str | None:
        return f"#{self.anchor(name, segment)}" if segment == ALL or (name, segment) in self.slices else None

    def anchor(self, name: str, segment: str = ALL) -> str:
        return f"feature-{content_id([self.version, name, segment])}"
